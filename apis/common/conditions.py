"""The condition that the OpenStack kinds share."""

from datetime import datetime

from kubewright import Column, Model, omitempty

READY_COLUMNS = (
    Column("Ready", ".status.conditions[0].status", description="Whether the object is ready"),
    Column("Message", ".status.conditions[0].message", description="Why, or why not"),
)
STATUS_COLUMNS = (
    Column("Status", ".status.conditions[0].status", description="Whether the object is ready"),
    READY_COLUMNS[1],
)


class Condition(Model):
    """One aspect of the object's state."""

    type: str
    """Which aspect."""
    status: str
    """True, False or Unknown."""
    reason: str = omitempty("")
    """Ready, Init (not reached yet), Requested (waiting) or Error."""
    severity: str = omitempty("")
    """How bad a False status is: Info, Warning or Error."""
    message: str = omitempty("")
    """The detail, for people."""
    last_transition_time: datetime
    """When the condition last changed."""
