"""The command line that the speed and quality benchmarks share."""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from benchmarks.datasets import GROUPS, TableSource
from benchmarks.markdown import Table, format_tables, write_section


@dataclass(frozen=True)
class Options:
    """The command-line options. `run_benchmarks` describes each."""

    data_directory: Path | None
    cache_directory: Path
    group: str | None
    table_names: tuple[str, ...]
    method_names: tuple[str, ...]
    job_count: int
    verbose: bool

    def select_tables(self, sources: Iterable[TableSource]) -> list[TableSource]:
        """Apply --group and --tables."""
        sources = [source for source in sources if self.group in (None, source.group)]
        return [source for source in sources if not self.table_names or source.name in self.table_names]

    def select_methods(self, names: Iterable[str]) -> list[str]:
        """Apply --methods."""
        return [name for name in names if not self.method_names or name in self.method_names]


type Benchmark = Callable[[Options], list[Table]]


def map_tables[T](function: Callable[..., T], sources: list[TableSource], options: Options) -> dict[TableSource, T]:
    """Return `function(source, options)` for each source, computed in --jobs processes of one thread each."""
    calls = (delayed(_call_with_one_thread)(function, source, options) for source in sources)
    return dict(zip(sources, Parallel(options.job_count)(calls), strict=True))


def _call_with_one_thread[T](function: Callable[..., T], source: TableSource, options: Options) -> T:
    print(source.name, file=sys.stderr)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return function(source, options)


def run_benchmarks(description: str, benchmarks: dict[str, Benchmark], default_names: list[str]) -> None:
    """Parse the command line, and print the tables of each requested benchmark."""
    listing = "\n".join(f"  {name}: {function.__doc__.splitlines()[0]}" for name, function in benchmarks.items())
    parser = argparse.ArgumentParser(
        description=description, epilog=f"benchmarks:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", choices=benchmarks, metavar="NAME", help=f"default: {default_names}")
    parser.add_argument("--data", type=Path, help="directory with tables.json and the development tables")
    parser.add_argument("--cache", type=Path, default=Path(".quality_cache"), help="directory for the peers' results")
    parser.add_argument("--group", choices=GROUPS, help="use only this group of tables")
    parser.add_argument("--tables", nargs="+", default=(), help="use only the tables with these names")
    parser.add_argument("--methods", nargs="+", default=(), help="run only these samplers")
    parser.add_argument("--jobs", type=int, default=1, help="number of worker processes for quality benchmarks")
    parser.add_argument("--verbose", action="store_true", help="also print the results for each table")
    parser.add_argument("--write", action="store_true", help="also write the tables between their markers in docs/")
    arguments = parser.parse_args()
    options = Options(
        data_directory=arguments.data,
        cache_directory=arguments.cache,
        group=arguments.group,
        table_names=tuple(arguments.tables),
        method_names=tuple(arguments.methods),
        job_count=arguments.jobs,
        verbose=arguments.verbose,
    )
    warnings.simplefilter("ignore")
    for name in arguments.names or default_names:
        start_time = time.perf_counter()
        text = format_tables(benchmarks[name](options))
        print(f"\n## {name} ({time.perf_counter() - start_time:.0f} s)\n\n{text}", flush=True)
        if arguments.write:
            write_section(name, text)
