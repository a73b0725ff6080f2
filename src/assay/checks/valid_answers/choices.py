"""Reads from a candidate's outputs what it has selected, so that the reference can make the same choice.

A guess only counts where it is a valid choice, and the outputs are compared afresh after it. So a bad guess
lets nothing wrong pass.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from assay.checks.comparison import workable
from assay.checks.reruns import Outputs, Reruns
from assay.checks.tolerance import Tolerance
from assay.checks.valid_answers.selections import Selection, Selections

_RUNNER_UP_GROUPS = 64

Choices = dict[int, torch.Tensor]
"""Rows of indices, by the number of the selection."""


def valid_choices(actual: Outputs, reruns: Reruns, ties: Tolerance, *, ignores_order: bool) -> Choices:
    """Where its choice is not valid, the reference's stands in, so that only such places then differ."""
    truths = reruns.observed(observer := Selections()) or {}
    reader, choices = _Reader(observer.recorded, reruns), Choices()
    for name in sorted(truths, key=lambda name: actual[name].is_floating_point()):
        for guess, is_certain in reader.guesses(name, truths[name], actual[name]):
            valid = {}
            for number, rows in guess.items():
                selection = observer.recorded[number]
                any_order = ignores_order or selection.has_free_order
                mended = rows.where(selection.is_valid(rows, ties, any_order=any_order), selection.chosen)
                # An index that stands in may repeat one that the candidate has in another place.
                is_valid = selection.is_valid(mended, ties, any_order=any_order).all(1, keepdim=True)
                valid[number] = mended.where(is_valid, selection.chosen)
            if is_certain or any(
                not torch.equal(rows, observer.recorded[n].chosen) for n, rows in valid.items()
            ):
                choices = valid | choices
                break
    return choices


@dataclass(frozen=True)
class _Reader:
    selections: Sequence[Selection]
    reruns: Reruns

    def guesses(self, name: str, truth: torch.Tensor, actual: torch.Tensor) -> Iterator[tuple[Choices, bool]]:
        """And whether the output simply holds those indices."""
        if truth.is_complex() or truth.dtype is torch.bool:
            return
        fitting = [n for n, each in enumerate(self.selections) if each.indices.numel() == truth.numel()][::-1]
        if truth.is_floating_point():
            for number in (n for n in fitting if self.selections[n].has_free_order):
                yield {number: _by_rank(self.selections[number], workable(truth), workable(actual))}, False
            return
        truth, actual = workable(truth).flatten().long(), workable(actual).flatten().long()
        for number in fitting:
            if torch.equal((selection := self.selections[number]).indices.flatten(), truth):
                yield {number: selection.to_rows(actual)}, True
        for number in fitting[:2]:
            yield self._translated(name, [number], truth, actual, slice(None)), False
        # A loop over the batch selects once for each item, and may pad the results.
        looped = [
            n for n, each in enumerate(self.selections) if each.name == "topk" and each.values.shape[1] > 1
        ]
        if looped and looped != fitting[:1] and (places := self._places(name, looped, truth)) is not None:
            yield self._translated(name, looped, truth, actual, places), False

    def _places(self, name: str, numbers: Sequence[int], truth: torch.Tensor) -> torch.Tensor | None:
        """The elements that change with every index, if there is one for each."""
        others = {n: (self.selections[n].chosen + 1) % self.selections[n].values.shape[1] for n in numbers}
        if (changed := self._output(name, others)) is None or changed.shape != truth.shape:
            return None
        places = changed != truth
        return places if places.sum() == sum(each.numel() for each in others.values()) else None

    def _translated(
        self,
        name: str,
        numbers: Sequence[int],
        truth: torch.Tensor,
        actual: torch.Tensor,
        places: torch.Tensor | slice,
    ) -> Choices:
        """Through what the winners and the runners-up become, as in a page table, or else by an offset."""
        selections = {number: self.selections[number] for number in numbers}

        def in_rows(output: torch.Tensor) -> Choices:
            parts = output[places].split([each.indices.numel() for each in selections.values()])
            return {n: each.to_rows(part) for (n, each), part in zip(selections.items(), parts, strict=True)}

        winners, got = in_rows(truth), in_rows(actual)
        choices = {n: each.chosen + got[n] - winners[n] for n, each in selections.items()}
        unknown = {n: got[n] != winners[n] for n, each in selections.items() if each.name == "topk"}
        for group in range(_RUNNER_UP_GROUPS):
            if not any(each.any() for each in unknown.values()):
                break
            tried = {n: selections[n].ranked(group - 1) if group else selections[n].chosen for n in unknown}
            if (
                output := self._output(name, tried) if group else truth
            ) is None or output.shape != truth.shape:
                break
            for number, results in ((n, rows) for n, rows in in_rows(output).items() if n in unknown):
                known, order = results.sort(1)
                at = torch.searchsorted(known.contiguous(), got[number].contiguous()).clamp_(
                    max=known.shape[1] - 1
                )
                is_found = unknown[number] & (known.gather(1, at) == got[number])
                choices[number] = (
                    tried[number].gather(1, order.gather(1, at)).where(is_found, choices[number])
                )
                unknown[number] = unknown[number] & ~is_found
        return choices

    def _output(self, name: str, choices: Choices) -> torch.Tensor | None:
        outputs = self.reruns.observed(Selections(choices), wide=False)
        return None if outputs is None else workable(outputs[name]).flatten().long()


def _by_rank(selection: Selection, truth: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    """The same winners, in the order that the candidate's values have."""
    ours, theirs = (selection.to_rows(each).argsort(dim=1) for each in (truth, actual))
    return torch.empty_like(ours).scatter_(1, theirs, selection.chosen.gather(1, ours))
