from cmote._paper.datasets import load_default_datasets


def test_default_datasets_have_published_sizes():
    datasets = load_default_datasets()
    sizes = {
        name: (len(dataset.codes), dataset.feature_count, dataset.counts[dataset.minority_code])
        for name, dataset in datasets.items()
    }
    assert len(sizes) == 12
    assert sizes["satimage"] == (6435, 36, 626)
    assert sizes["abalone9-18"] == (731, 8, 42)
    assert sizes["vowel0"] == (988, 13, 90)
    assert not any(dataset.ignored_columns for dataset in datasets.values())
