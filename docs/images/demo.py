"""Draw the README's picture from the run that `tempocat demo` makes."""

from pathlib import Path

import numpy as np

from tempocat.reports.plots import COLOURS, GREY, draw
from tempocat.simulations.demo import run_demo

run = run_demo("memory", 1, lambda done, total: None)
with draw("", columns=2, height=2.9) as plot:
    person, items = plot.axes
    places, responses = np.arange(1, len(run.path) + 1), run.results[0].responses
    ability, error = np.array([(step.ability, step.standard_error) for step in run.path]).T
    person.fill_between(places, ability - 1.96 * error, ability + 1.96 * error, alpha=0.15, linewidth=0)
    person.plot(places, ability)
    person.axhline(run.abilities[0], color=GREY, linestyle="--", label="true ability")
    kinds = np.array(["pretest" if each.pretest else "right" if each.correct else "wrong" for each in responses])
    for kind, marker, colour in (("right", "^", COLOURS[2]), ("wrong", "v", COLOURS[1]), ("pretest", "o", GREY)):
        person.plot(places[kinds == kind], ability[kinds == kind], marker, color=colour, markersize=6, label=kind)
    person.set(title="One examinee, scored on answer and time", xlabel="Item", ylabel="Ability, with 95% interval")
    person.set_xticks([1, 5, 10, 15, 20])
    person.legend(ncols=2)

    promoted = [item for _, item in run.verdicts if item.status == "production"]
    truth = [run.items[item.id].difficulty for item in promoted]
    errors = [1.96 * item.difficulty_se for item in promoted]
    items.axline((0, 0), slope=1, color=GREY, linestyle="--")
    items.errorbar(truth, [item.difficulty for item in promoted], errors, fmt="o")
    items.set(
        title="New items, calibrated while the test ran", xlabel="True difficulty", ylabel="Estimate at promotion"
    )
plot.save(Path(__file__).with_suffix(".png"))
