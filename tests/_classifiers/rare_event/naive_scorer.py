"""A scorer of one row at a time that follows docs/model-format.md, and uses nothing but the standard library."""

import datetime as dt
import json
import math
import operator
import re
import struct
import zipfile
import zlib
from itertools import batched, pairwise
from zoneinfo import ZoneInfo

STRUCT_CODES = {"|u1": "B", "<u4": "I", "<i8": "q", "<f4": "f", "<f8": "d"}
OPERATIONS = {"ratio": operator.truediv, "product": operator.mul, "difference": operator.sub, "sum": operator.add}


def read_document(path):
    """Return the JSON document, with each array as a list or a list of tuples."""
    with zipfile.ZipFile(path) as archive:

        def resolve_array(value):
            if value.keys() != {"array", "type", "shape"}:
                return value
            content = archive.read(f"arrays/{value['array']}")
            items = struct.unpack(f"<{math.prod(value['shape'])}{STRUCT_CODES[value['type']]}", content)
            if len(value["shape"]) == 1 or not items:
                return list(items)
            return list(batched(items, value["shape"][1], strict=True))

        return json.loads(archive.read("model.json"), object_hook=resolve_array)


def score_row(document, row):
    """Return the probabilities and the predicted label of `row`: a dict by column name, or a list without names."""
    encoder = document["encoder"]
    specs = dict(encoder["features"])
    names = range(encoder["names"]) if isinstance(encoder["names"], int) else encoder["names"]
    values = [row[names[position]] for position in encoder["positions"]]
    inputs = list(map(encode_value, values, map(specs.get, encoder["positions"]), strict=True))
    vector = []
    for vectorizer in document["model"]["vectorizers"]:
        if vectorizer["kind"] == "text":
            index = vectorizer["input_index"]
            vector += vectorize_text(vectorizer, "" if math.isnan(inputs[index]) else values[index])
        else:
            vector += [
                scale_value(x, 0, scale, 0, 1, -16, 16) for x, scale in zip(inputs, vectorizer["scales"], strict=False)
            ]

    log_odds = [clip(compute_log_odds(item, inputs, vector), -35, 35) for item in document["model"]["ensembles"]]
    if len(log_odds) == 1:
        probabilities = [compute_sigmoid(-log_odds[0]), compute_sigmoid(log_odds[0])]
    else:
        probabilities = [compute_sigmoid(z) / sum(map(compute_sigmoid, log_odds)) for z in log_odds]
    products = list(map(operator.mul, probabilities, document["operating_point"]["class_multipliers"], strict=True))
    return probabilities, document["classes"][products.index(max(products))]


def encode_value(value, spec):
    if value is None or value != value:  # None or NaN
        return math.nan
    if spec is None:
        return float(value)
    if spec["levels"] is not None:
        if value in spec["levels"]:
            return float(spec["levels"].index(value))
        return float(len(spec["levels"])) if spec["has_others"] else math.nan
    match spec["kind"]:
        case "free text":
            return float(len(value))
        case "date":
            if value.tzinfo is not None:
                value = value.astimezone(ZoneInfo(spec["time_zone"] or "UTC")).replace(tzinfo=None)
            return (value - dt.datetime(1970, 1, 1)).total_seconds()
        case "duration":
            return value.total_seconds()
    return float(value - spec["origin"])


def vectorize_text(vectorizer, text):
    word_hashes = [zlib.crc32(word.encode()) for word in re.findall(r"\w+|[!?]", text[:10_000].lower())]
    hashes = {*word_hashes, *((first * 1_000_003 + second) % 2**32 for first, second in pairwise(word_hashes))}
    terms = zip(vectorizer["term_hashes"], vectorizer["inverse_frequencies"], strict=True)
    components = [weight if term_hash in hashes else 0.0 for term_hash, weight in terms]
    norm = math.hypot(*components) or 1
    return [component / norm for component in components]


def compute_log_odds(ensemble, inputs, vector):
    total = ensemble["bias"]
    for member in ensemble["members"]:
        features = []
        for step in member["steps"]:
            features += apply_step(step, inputs, vector, features)
        for weight, model in zip(member["weights"], member["models"], strict=True):
            total += weight * (apply_trees if model["kind"] == "trees" else apply_network)(model, features)
    return total


def apply_step(step, inputs, vector, features):
    match step["kind"]:
        case "input":
            return [inputs[index] for index in step["inputs"]]
        case "linear_score":
            return [math.sumprod(step["weights"], vector)]
        case "calendar":
            return [compute_calendar_part(step["part"], features[index]) for index in step["features"]]
        case "arithmetic":
            return [apply_operation(step["operation"], features[i], features[j]) for i, j in step["features"]]
        case "indicator":
            pairs = zip(step["features"], step["values"], strict=True)
            return [float(are_equal(features[index], value)) for index, value in pairs]
        case "scale":
            keys = "centers", "scales", "means", "deviations", "lower_bounds", "upper_bounds"
            return list(
                map(
                    scale_value,
                    [features[index] for index in step["features"]],
                    *(step[key] for key in keys),
                    strict=True,
                )
            )
        case "lookup":
            table_count = len(step["features"])
            outputs = [0.0] * (table_count * len(step["values"][0]))
            for table, key, values in zip(step["table_indices"], step["keys"], step["values"], strict=True):
                if all(map(are_equal, key, [features[index] for index in step["features"][table]], strict=True)):
                    outputs[table::table_count] = values
            return outputs
    raise ValueError(f"unknown step {step['kind']!r}")


def compute_calendar_part(part, seconds):
    day = seconds // 86_400
    return {"hour": seconds % 86_400 / 3600, "weekday": (day + 3) % 7, "day_of_year": day % 365.2425}[part]


def apply_operation(operation, left, right):
    if operation == "ratio" and right == 0:
        return math.nan
    result = OPERATIONS[operation](left, right)
    return result if abs(result) < 1e30 else math.nan


def scale_value(x, center, scale, mean, deviation, lower_bound, upper_bound):
    if math.isnan(x):
        return 0.0
    return round_to_float32(clip((math.asinh((x - center) / scale) - mean) / deviation, lower_bound, upper_bound))


def apply_trees(model, features):
    total = 0.0
    for node in model["roots"]:
        while model["children"][node][0] != node:
            x = features[model["features"][node]]
            is_right = model["is_missing_right"][node] == 1 if math.isnan(x) else x > model["thresholds"][node]
            node = model["children"][node][is_right]
        total += model["values"][node]
    if floor := model["probability_floor"]:
        probability = clip(total, 0, 1)
        return model["bias"] + math.log((probability + floor) / (1 - probability + floor))
    return model["bias"] + total


def apply_network(model, features):
    x = [features[index] for index in model["features"]]
    output = model["bias"] + math.sumprod(model["linear_weights"], x)
    units = zip(model["hidden_weights"], model["hidden_biases"], model["output_weights"], strict=True)
    for weights, bias, output_weight in units:
        z = math.sumprod(weights, x) + bias
        output += output_weight * (max(z, 0) if model["activation"] == "relu" else math.cos(round_to_float32(z)))
    return output


def are_equal(left, right):
    return left == right or (math.isnan(left) and math.isnan(right))


def clip(value, lower_bound, upper_bound):
    return min(max(value, lower_bound), upper_bound)


def compute_sigmoid(z):
    return 1 / (1 + math.exp(-z))


def round_to_float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]
