"""Define the grounding commands' options, and a function for each command, which returns its exit code."""

import json
import warnings
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import Any

from reelseek.cli.common import COULD_NOT_RUN, DONE, SOME_FAILED, Command, add_ray, given


def add_commands(command: Command) -> None:
    """Add the commands. Each sets `run` to its function."""
    grounding = command("ground", "find every interval in which each request's query occurs")
    _add_model(grounding)
    grounding.add_argument(
        "--input", required=True, metavar="FILE", help="the requests, as JSON lines, CSV or a workbook"
    )
    grounding.add_argument("--output-dir", metavar="DIR", help="a new folder, or that of a run to resume")
    grounding.add_argument("--threshold", type=float, default=0.0, metavar="T", help="the least confidence (default 0)")
    grounding.add_argument("--evaluate", action="store_true", help="also write evaluation.json")
    _add_protocol(grounding)
    grounding.add_argument("--check-only", action="store_true", help="verify the requests and the model; write nothing")
    add_ray(grounding)
    grounding.add_argument("--sft-checkpoint", help=SUPPRESS)  # the official runner takes it, and does not need it
    grounding.set_defaults(run=ground)

    selecting = command("select", "select again from saved predictions, without the model")
    _add_predictions(selecting)
    selecting.add_argument("--output", required=True, metavar="FILE", help="a .jsonl file")
    rule = selecting.add_mutually_exclusive_group(required=True)
    rule.add_argument("--threshold", type=float, metavar="T", help="keep intervals with at least this confidence")
    rule.add_argument("--budget", type=float, metavar="SHARE", help="keep the best share, 0 to 1, of all intervals")
    rule.add_argument("--precision", type=float, metavar="P", help="choose the lowest threshold with this precision")
    rule.add_argument("--best-f1", action="store_true", help="choose the threshold with the best tF1@0.5")
    selecting.add_argument(
        "--holdout", type=float, default=0.5, metavar="SHARE", help="videos to report on, not choose on (default 0.5)"
    )
    selecting.add_argument("--seed", type=int, default=0, metavar="N", help="picks the held-out videos (default 0)")
    selecting.set_defaults(run=select)

    checking = command("check-grounder", "check on your weights that grounding equals plain transformers")
    _add_model(checking)
    checking.add_argument("video", metavar="VIDEO")
    checking.add_argument("queries", nargs="+", metavar="QUERY", help="each in quotes; give two or more")
    checking.set_defaults(run=check_grounder)


def add_evaluation(command: Command) -> None:
    """Add the subject `grounding` under `evaluate`."""
    parser = command("grounding", "score saved predictions against ground truth")
    _add_predictions(parser)
    parser.add_argument("--threshold", type=float, required=True, metavar="T", help="the least confidence")
    parser.add_argument(
        "--score-column", action="append", default=[], metavar="NAME", help="also rank by this field; may repeat"
    )
    parser.add_argument("--output", metavar="FILE", help="a new file for the full report")
    parser.set_defaults(run=evaluate_grounding)


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="a release's folder or Hub id")
    parser.add_argument("--revision", help="a branch, tag or commit on the Hub")
    parser.add_argument(
        "--attention-backend", default="sdpa", metavar="NAME", help="sdpa (default) or flash_attention_2"
    )


def _add_predictions(parser: ArgumentParser) -> None:
    parser.add_argument("--input", required=True, metavar="FILE", help="the predictions, as JSON lines")
    parser.add_argument("--requests", metavar="FILE", help="their requests, if the ground truth is there")
    _add_protocol(parser)


def _add_protocol(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--metric-protocol", type=str.lower, default="omtg", metavar="NAME", help="omtg (default) or set"
    )


def _report(arguments: Namespace, report: Any) -> None:
    from dataclasses import asdict

    from reelseek.cli.grounding_display import show

    if arguments.json:
        print(json.dumps(asdict(report)))
    else:
        show(report)


def ground(arguments: Namespace) -> int:
    from reelseek.cli.bars import progress_bars
    from reelseek.grounding.batch import job

    if arguments.sft_checkpoint is not None:
        warnings.warn("--sft-checkpoint is not needed, since the release holds all the weights", stacklevel=1)
    names = ("threshold", "evaluate", "metric_protocol", "check_only", "revision", "attention_backend", "ray")
    options = given(arguments, *names)
    with progress_bars() as progress:
        report = job.ground(arguments.model, arguments.input, arguments.output_dir, **options, progress=progress)
    _report(arguments, report)
    return SOME_FAILED if report.failed else DONE


def select(arguments: Namespace) -> int:
    from reelseek.grounding.scoring import selection

    names = ("threshold", "budget", "precision", "best_f1", "requests", "holdout", "seed", "metric_protocol")
    _report(arguments, selection.select(arguments.input, arguments.output, **given(arguments, *names)))
    return DONE


def evaluate_grounding(arguments: Namespace) -> int:
    from reelseek.grounding.scoring import evaluation

    options = given(arguments, "threshold", "requests", "metric_protocol", "output")
    _report(arguments, evaluation.evaluate_grounding(arguments.input, score_columns=arguments.score_column, **options))
    return DONE


def check_grounder(arguments: Namespace) -> int:
    from reelseek.cli.bars import progress_bars
    from reelseek.grounding.model import selfcheck

    options = given(arguments, "model", "video", "queries", "revision", "attention_backend")
    with progress_bars() as progress:
        report = selfcheck.check_grounder(**options, progress=progress)
    _report(arguments, report)
    return DONE if report.passed else COULD_NOT_RUN
