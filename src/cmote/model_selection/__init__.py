"""Cross-validation splitters, and the detection of groups and duplicates that a split must keep together."""

lazy from cmote.model_selection._instance_hardness import InstanceHardnessCV

__all__ = ["InstanceHardnessCV"]
