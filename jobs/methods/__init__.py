"""The methods that change a model's current year, in the order in which they are run."""

from whatyear.core.registry import Registry, subclass_of
from whatyear.jobs.methods.editing import JointEdit, Memit, ProtectedMemit, Rome
from whatyear.jobs.methods.method import Method
from whatyear.jobs.methods.prompting import Prompting
from whatyear.jobs.methods.sft import SftControl, SftNoYears, SftShifted, SftSystem
from whatyear.jobs.methods.tuning import Adapter, Clock

_LISTED: tuple[type[Method], ...] = (
    *(Prompting, SftControl, SftNoYears, SftShifted, SftSystem),
    *(Rome, Memit, ProtectedMemit, JointEdit, Adapter, Clock),
)
METHODS = Registry[type[Method]](
    "method",
    {method.name: method for method in _LISTED},
    lambda name, found: subclass_of(Method, found, name),  # type: ignore[type-abstract]
)
