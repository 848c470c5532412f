"""Rendering of the Jinja templates in templates/. Each report extends page.html and needs no other file."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from cmote._reporting.escaping import escape_lines
from cmote._reporting.number_format import format_fraction, format_p_value, format_percent, format_score


def render_template(template_name: str, **context: object) -> str:
    """Return the rendered template. Values are HTML-escaped, and an undefined variable or attribute is an error."""
    loader = PackageLoader("cmote._reporting")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    for formatter in (format_fraction, format_p_value, format_percent, format_score):
        environment.filters[formatter.__name__] = formatter
    return escape_lines(environment.get_template(template_name).render(**context))
