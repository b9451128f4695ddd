"""The JSON that goes in and out. The engine checks what values mean; these say what shape they have."""

from dataclasses import fields
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator, model_validator
from pydantic_core import PydanticCustomError

from tempocat.engine.session import attempts, views
from tempocat.engine.session.arguments import MAX_ATTEMPT, MAX_EXTRA_TIME, MAX_GROUPS, MAX_TEXT
from tempocat.service.errors import UNKNOWN_KEY

_MOST_KEYS = 100
_Element = TypeVar("_Element")
Many = Annotated[list[_Element], Field(fail_fast=True)]
"""A list that is refused at its first error. Listing every error would take a thousand times the body's size."""
Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]
ItemId = Annotated[str, Field(min_length=1, max_length=4096)]


class Message(BaseModel):
    """The base of request bodies. Nothing is guessed: "false" is not a truth value, and a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _stop_at_an_unknown_key(cls, body: Any) -> Any:
        """Refuse a body at its first unknown key. There may be very many, and pydantic would list them all."""
        if isinstance(body, dict) and len(body) > _MOST_KEYS:
            key = next(key for key in body if key not in cls.model_fields)
            raise PydanticCustomError(UNKNOWN_KEY, "{key}: Extra inputs are not permitted", {"key": f"{key!a:.80}"})
        return body


class Person(Message):
    person: Text


class Sitting(Person):
    attempt: Annotated[int, Field(ge=1, le=MAX_ATTEMPT)] | Literal["next"] = Field(
        1, description="`next` is the open attempt, or else a new one."
    )
    extra_time: float = Field(1.0, ge=1, le=MAX_EXTRA_TIME, description="Multiplies every time limit.")
    untimed: bool = Field(False, description="Lifts the limits, and scores on accuracy.")
    groups: dict[str, str | None] | None = Field(
        None, description='Such as {"language": "other"}, for studies of fairness. They affect neither items nor score.'
    )

    @field_validator("groups", mode="before")
    @classmethod
    def _few_groups(cls, groups: Any) -> Any:
        """Refuse too many before pydantic lists an error for each."""
        if isinstance(groups, dict) and len(groups) > MAX_GROUPS:
            raise PydanticCustomError("too_many_groups", "there may be at most {most} groups", {"most": MAX_GROUPS})
        return groups


class Start(Sitting):
    prior: Many[float] | None = Field(None, min_length=2, max_length=2, description="This examinee's mean and SD.")
    only: Many[ItemId] | None = Field(None, description="The items that may be served.")


class Answer(Message):
    item: ItemId
    correct: bool | int | None = Field(description="A category if the item has more than two. Null is a skip.")
    seconds: float | None = Field(None, ge=0, description="At or past the limit is a timeout. Null or 0 is no time.")
    choice: str | None = Field(None, max_length=MAX_TEXT, description="The option picked, kept for rekeying.")
    delay: float = Field(0.0, ge=0, description="Seconds lost to an outage, for the record.")


def _mirror(view: Any, **others: Any) -> type[BaseModel]:
    """Build a reply model with the fields of one of the engine's dataclasses, and its properties named in `others`."""
    hints = get_type_hints(view)
    types = {field.name: hints[field.name] for field in fields(view)} | others
    return create_model(view.__name__, __config__=ConfigDict(from_attributes=True), **types)


Step = _mirror(views.Step, deadline=float | None)
Response = _mirror(views.Response, correct=bool | None, delayed=bool)
Result = _mirror(views.Result, passed=bool | None, responses=list[Response], earlier=list["Result"])  # type: ignore[valid-type, misc]
Attempt = _mirror(attempts.Attempt, passed=bool | None, responses=list[Response], earlier=list[Result])  # type: ignore[valid-type]
