"""The `[content]` section of a config. docs/content.md says what each rule means."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from tempocat.engine.content.conditions import comparisons, from_table, parse

Kind = Literal["count", "enemies", "include", "exclude", "all_or_none"]
Share = Annotated[float, Field(ge=0, le=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Group(_Section):
    """Some items or passages: those that are listed in `ids`, if any are, and that meet the condition `where`."""

    name: str = ""
    of: Literal["items", "passages"] = "items"
    ids: tuple[str, ...] = ()
    where: str = ""
    per: str = ""
    """An attribute, to apply the rule to each of its values in turn; or "passage", for each passage that is given."""

    @model_validator(mode="before")
    @classmethod
    def _from_ids(cls, value: object) -> object:
        return {"ids": value} if isinstance(value, list | tuple) else value

    @field_validator("where", mode="before")
    @classmethod
    def _readable(cls, where: object) -> object:
        if isinstance(where, Mapping):
            where = from_table(where)
        if where and isinstance(where, str):
            parse(where)
        return where

    @model_validator(mode="after")
    def _one_level(self) -> Self:
        if (self.of, self.per) == ("passages", "passage"):
            raise ValueError('per = "passage" applies to items, not to passages')
        return self

    def __str__(self) -> str:
        listed = ", ".join(self.ids[:6]) + ", …" * (len(self.ids) > 6)
        parts = self.of, listed, self.where and f"where {self.where}", self.per and f"per {self.per}"
        return " ".join(filter(None, parts))


class CountRule(Group):
    """How many of a group a test holds. Every limit that is given applies."""

    exactly: float | None = None
    min: float | None = None
    max: float | None = None
    share: Share | None = None
    """Of the test's length, rounded down or up."""
    min_share: Share | None = None
    max_share: Share | None = None
    sum: str = ""
    """A numeric attribute to add up, in place of counting."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not self._limits():
            raise ValueError("give exactly, min, max, share, min_share or max_share")
        for low, high in (self.min, self.max), (self.min_share, self.max_share):
            if low is not None and high is not None and low > high:
                raise ValueError(f"the minimum {low:g} is above the maximum {high:g}")
        if not self.sum and any(limit < 0 or limit % 1 for limit in (self.exactly, self.min, self.max) if limit):
            raise ValueError("a count is a whole number from 0; for a proportion use share, min_share or max_share")
        if any("share" in key for key in self._limits()) and (self.sum or self.of != "items" or self.per == "passage"):
            raise ValueError("a share is of the test's items: it does not go with sum, passages or per passage")
        return self

    def _limits(self) -> dict[str, float]:
        return self.model_dump(exclude={"sum", *Group.model_fields}, exclude_none=True)

    def __str__(self) -> str:
        limits = ", ".join(f"{key} {limit:g}" for key, limit in self._limits().items())
        return f"{limits} {f'{self.sum} over' if self.sum else 'of'} {super().__str__()}"


class Order(_Section):
    """Delivery by rising values of an attribute. Whatever has no value, or one not in `values`, may come anywhere."""

    by: str = Field(min_length=1)
    values: tuple[str, ...] = ()
    """The values from first to last. Left out, they are sorted: as numbers if they all are, and otherwise as text."""
    descending: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_attribute(cls, value: object) -> object:
        return {"by": value} if isinstance(value, str) else value


def _as_groups(value: object) -> object:
    """Let one table, or one flat list of ids, stand for a list of one group."""
    flat = isinstance(value, list | tuple) and value and all(isinstance(entry, str | int) for entry in value)
    return [value] if flat or isinstance(value, Mapping) else value


Groups = Annotated[tuple[Group, ...], BeforeValidator(_as_groups)]


class Content(_Section):
    """What every delivered test must hold, counting its scored items."""

    shares: dict[str, dict[str, Annotated[float, Field(ge=0)]]] = {}
    """For an attribute, each value's share of the test. They add up to 1 or to 100."""
    count: tuple[CountRule, ...] = ()
    enemies: Groups = ()
    include: Groups = ()
    exclude: Groups = ()
    all_or_none: Groups = ()
    order: Order | None = None
    """Of the items; where there are passages, within each."""
    passage: str = ""
    """The attribute that names an item's passage."""
    passage_order: Order | None = None
    passages: dict[str, dict[str, str]] = {}
    """Each passage's attributes."""
    passages_file: str = ""
    constraints_file: str = ""
    """Rules in the format of the R package TestDesign."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for attribute, shares in self.shares.items():
            total = sum(shares.values())
            if not (0.985 < total < 1.015 or 98.5 < total < 101.5):
                raise ValueError(f"the shares of {attribute} add up to {total:g}, not to 1 or 100")
        for kind, rule in self.rules():
            if kind != "count" and not (rule.ids or rule.where or rule.per):
                raise ValueError(f"{rule.name} needs ids, where or per")
            if kind in ("include", "exclude") and rule.per:
                raise ValueError(f"{rule.name} takes no per")
        if self.uses_passages and not (self.passage or self.passages_file or self.constraints_file):
            raise ValueError('rules on passages need passage = "COLUMN", the bank column that names them')
        return self

    @property
    def uses_passages(self) -> bool:
        rules = *self.count, *self.enemies, *self.include, *self.exclude, *self.all_or_none
        on_passages = any(rule.of == "passages" or rule.per == "passage" for rule in rules)
        return bool(on_passages or self.passage or self.passages or self.passage_order)

    def attributes(self) -> set[str]:
        """The names of the attributes that the rules read, as they are spelt here."""
        names = {self.passage, *(order.by for order in (self.order, self.passage_order) if order)}
        names.update(rule.sum for rule in self.count)
        for _, rule in self.rules():
            names.add(rule.per)
            if rule.where:
                names.update(comparison.attribute for comparison in comparisons(parse(rule.where)))
        return names - {""}

    def rules(self) -> Iterator[tuple[Kind, Group]]:
        """Every rule but the orders, each with a name. `shares` is spelt out as counts."""
        for attribute, shares in self.shares.items():
            name = f"content.shares.{attribute}"
            for value, weight in shares.items():
                where = from_table({attribute: value})
                yield "count", CountRule(name=f"{name}.{value}", where=where, share=weight / sum(shares.values()))
            yield "count", CountRule(name=name, where=from_table({attribute: {"not": list(shares)}}), max=0)
        kinds: tuple[Kind, ...] = ("count", "enemies", "include", "exclude", "all_or_none")
        for kind in kinds:
            for number, rule in enumerate(getattr(self, kind), 1):
                yield kind, rule if rule.name else _named(rule, f"content.{kind} {number}")


@lru_cache(2**14)
def _named(rule: Group, name: str) -> Group:
    """Cached, since every bank version asks again, and a copy is slow."""
    return rule.model_copy(update={"name": name})
