"""Generation of the Python code and the shell command that fit the recommended candidate.

User-supplied names are inserted only through `repr` or shell quoting. Users paste the code into their programs, so the
import paths and parameters that it uses are public.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cmote._io.extensions import STANDARD_STREAM, WRITABLE_FORMATS, get_extension, is_compressed
from cmote._reporting.escaping import format_command, format_path_argument
from cmote._tables.column_selection import WEIGHT_COLUMN
from cmote._utils.estimator import clone_with_seed
from cmote.evaluation._candidates import MethodSpec
from cmote.evaluation._dataset import EvaluationDataset
from cmote.evaluation._results import CLASS_WEIGHTS, RARE_EVENT, CandidateResult
from cmote.evaluation.spelling import SourceSerializer

_VARIABLE_NAMES = ["X", "y", "X_new", "y_new", "encoder", "sampler", "weights", "model"]


class InputFileSpec(NamedTuple):
    """The file that a table was read from, its target column, and the keyword arguments for `read_table`."""

    path: Path
    target: str
    options: Mapping[str, Any]


class CodeGenerator(NamedTuple):
    """The recommended candidate with the estimators, data and seed that it was evaluated with."""

    result: CandidateResult
    method: MethodSpec
    classifier: Any
    dataset: EvaluationDataset
    seed: int
    input_file: InputFileSpec | None

    def generate_code(self) -> str:
        """Return Python source that fits the candidate and assigns it to `model`."""
        serializer = SourceSerializer(_VARIABLE_NAMES)
        lines = []
        if input_file := self.input_file:
            read_table = serializer.add_import("cmote", "read_table")
            arguments = repr(str(input_file.path)), repr(input_file.target)
            lines.append(f"X, y = {serializer.format_call(read_table, *arguments, **input_file.options)}")
        if self.result.classifier == RARE_EVENT:
            lines.append(self._generate_rare_event_line(serializer))
        else:
            lines += self._generate_table_classifier_lines(serializer)
        return serializer.format_program(lines)

    def _generate_rare_event_line(self, serializer: SourceSerializer) -> str:
        """Return the statement that fits RareEventClassifier with the user's groups and times."""
        fit_arguments = ["X", "y"]
        for name, value in (("groups", self.dataset.group_param), ("time", self.dataset.time_param)):
            if value is not None:
                fit_arguments.append(f"{name}={serializer.serialize(value)}")
        return f"model = {serializer.serialize(self._make_rare_event_classifier())}.fit({', '.join(fit_arguments)})"

    def _make_rare_event_classifier(self) -> Any:
        """Return the seeded RareEventClassifier to fit on the full table.

        Detected group columns are left out of `carry`, so that the model detects them again for its own folds.
        """
        excluded_columns = [*self.dataset.detected_group_columns, WEIGHT_COLUMN]
        carry = [name for name in self.classifier.carry or () if name not in excluded_columns]
        return clone_with_seed(self.classifier, self.seed).set_params(carry=carry or None)

    def _generate_table_classifier_lines(self, serializer: SourceSerializer) -> list[str]:
        """Return the statements that encode and resample the table as needed, and then fit a TableClassifier."""
        method = self.method
        lines = []
        fit_arguments = ["X", "y"]
        if self.dataset.weights is not None:
            lines.append(f"weights = X[{WEIGHT_COLUMN!r}]")
            fit_arguments.append("weights")
        if method.encoder is not None:
            encoder_class = serializer.add_import("cmote.evaluation.encoding", "TableEncoder")
            column_params = _get_column_params(method.encoder)
            lines.append(
                f"encoder = {serializer.format_call(encoder_class, repr(method.encoder.style), **column_params)}"
            )
            fit_arguments[0] = "encoder.fit_transform(X, y)"
        if method.sampler is not None:
            lines.append(f"sampler = {serializer.serialize(clone_with_seed(method.sampler, self.seed))}")
            lines.append(f"X_new, y_new = sampler.fit_resample({fit_arguments[0]}, y)  # training rows only")
            fit_arguments = ["X_new", "y_new"]
            if self.dataset.weights is not None:
                weights = serializer.format_call(serializer.add_import("numpy", "asarray"), "weights", "float")
                weights_after = serializer.add_import("cmote.fitting", "weights_after")
                fit_arguments.append(serializer.format_call(weights_after, "sampler", weights))
            elif self.result.has_sampler_weights:
                fit_arguments.append("sampler.sample_weight_")
        lines.append(f"model = {self._format_table_classifier(serializer)}.fit({', '.join(fit_arguments)})")
        if method.encoder is not None:
            lines.append(f"model = {serializer.add_import('sklearn.pipeline', 'make_pipeline')}(encoder, model)")
        return lines

    def _format_table_classifier(self, serializer: SourceSerializer) -> str:
        """Return the constructor call of the TableClassifier, with its class weights or tuned threshold."""
        model = self.classifier.with_params(**self.method.get_classifier_overrides(self.classifier))
        params = _get_column_params(model)
        if not model.encode:
            params["encode"] = False
        if self.result.method == CLASS_WEIGHTS:
            params["class_weight"] = "balanced"
        if self.result.class_multipliers is not None:
            params["boosts"] = [float(f"{multiplier:.4g}") for multiplier in self.result.class_multipliers]
        model_class = serializer.add_import("cmote.evaluation.classifiers", "TableClassifier")
        return serializer.format_call(model_class, serializer.serialize(model.classifier), **params)

    def generate_command(self) -> str | None:
        """Return the equivalent `cmote fit` or `cmote resample` command.

        Return None without an input file, if the candidate is neither RareEventClassifier nor a named sampler, or if
        a name cannot be quoted safely.
        """
        dataset = self.dataset
        input_file = self.input_file
        if input_file is None:
            return None
        options: dict[str, Any]
        if self.result.classifier == RARE_EVENT:
            model = self._make_rare_event_classifier()
            subcommand = "fit"
            output_path = _make_output_path(input_file.path, ".cmote", "model")
            options = {
                "carry": model.carry,
                "keep": dataset.forced_feature_columns,
                "group": dataset.group_param,
                "time": dataset.time_param,
                "goal": None if model.goal == "f1" else model.goal,
                "text": None if model.text_features == "auto" else model.text_features,
                "positive": model.pos_label,
                "allow_resampled": model.allow_resampled or None,
            }
        elif self.method.registry_name:
            subcommand = "resample"
            extension = ".parquet" if input_file.path.is_dir() else get_extension(input_file.path)
            suffix = f"-resampled{extension if extension in WRITABLE_FORMATS else '.csv'}"
            output_path = _make_output_path(input_file.path, suffix, "table")
            options = {
                "carry": dataset.ignored_columns,
                "keep": dataset.forced_feature_columns,
                "method": self.method.registry_name,
            }
        else:
            return None
        # The form --option=value keeps a value that starts with a dash from being parsed as an option.
        arguments = ["cmote", subcommand, format_path_argument(input_file.path), f"--target={input_file.target}"]
        for option, value in {**input_file.options, **options, "seed": self.seed}.items():
            flag = f"--{option.replace('_', '-')}"
            if option == "day_first":
                arguments.append("--day-first" if value else "--month-first")
            elif option == "allow_resampled" and value:
                arguments.append(flag)
            elif value is not None:
                arguments += [f"{flag}={item}" for item in (value if isinstance(value, list) else [value])]
        return format_command([*arguments, "-o", format_path_argument(output_path)])


def _make_output_path(input_path: Path, suffix: str, default_stem: str) -> Path:
    """Return `input_path` with `suffix` in place of its extensions. Standard input is named `default_stem`."""
    if input_path == STANDARD_STREAM:
        return Path(default_stem + suffix)
    if input_path.is_dir():
        return Path(f"{input_path.resolve()}{suffix}")
    stem = Path(input_path.stem).stem if is_compressed(input_path) else input_path.stem
    return input_path.with_name(stem + suffix)


def _get_column_params(estimator: Any) -> dict[str, Any]:
    """Return the non-empty `ignore` and `categorical` parameters of a TableEncoder or TableClassifier."""
    return {name: list(columns) for name in ("ignore", "categorical") if (columns := getattr(estimator, name))}
