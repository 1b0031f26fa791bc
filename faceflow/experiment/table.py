"""The base of every table in an experiment file."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from faceflow.errors import suggestion


class Settings(BaseModel):
    """A table of settings, in which an unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            if unknown := [f"unknown key {key!r}. {suggestion(key, known)}" for key in values if key not in known]:
                raise ValueError(" Also ".join(unknown))
        return values
