"""The types and actions that several topics share."""

from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from portact.tools.action import BaseAction


class Speed(Enum):
    SLOW = "slow"
    EXPRESS = "express"


class Address(BaseModel):
    street: str
    floor: int = 0


class Parcel(BaseModel):
    label: str
    inside: list["Parcel"] = []


class Recording(BaseAction):
    """Keeps what `execute` was given."""

    def __init__(self) -> None:
        self.received: list[Any] = []


class Add(Recording):
    """Add two whole numbers."""

    def execute(self, a: int, b: int = 1) -> int:
        self.received.append((a, b))
        return a + b


class Ship(Recording):
    """Send a parcel on its way."""

    def execute(
        self,
        to: Address,
        on: date,
        kilos: Annotated[float, Field(gt=0)],
        speed: Speed = Speed.SLOW,
        parcel: Parcel | None = None,
        wrap: Literal["paper", "foil"] | None = None,
    ) -> str:
        """
        Args:
            kilos: The weight with packaging.
        """
        self.received.append((to, on, kilos, speed, parcel, wrap))
        return "shipped"


SHIPMENT: dict[str, Any] = {"to": {"street": "Quai 4"}, "on": "2031-05-06", "kilos": 2}


def declared(name: str, properties: dict[str, Any], received: list[Any]) -> BaseAction:
    """An action from a schema, which appends its arguments to `received`."""

    def record(**arguments: Any) -> str:
        received.append(arguments)
        return "recorded"

    return BaseAction.from_schema(name, "Record the arguments.", {"properties": properties}, record)
