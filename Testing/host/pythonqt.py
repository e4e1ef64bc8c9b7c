"""Proxies that make PySide6 objects behave as PythonQt's do, and fail where PythonQt would stay silent."""

import enum
import inspect

from PySide6 import QtCore, QtWidgets

from .members import MEMBERS

swallowed_errors = []


def _allowed(target, kind):
    return {name for base in type(target).__mro__ for name in MEMBERS.get(base.__name__, ("",) * 3)[kind].split()}


def wrap(value):
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, list):
        return tuple(map(wrap, value))
    return Proxy(value) if any(base.__name__ in MEMBERS for base in type(value).__mro__) else value


def unwrap(value):
    return value._target if isinstance(value, Proxy) else value


def _call(function):
    def call(*arguments, **keywords):
        if keywords:
            raise TypeError("PythonQt takes no keyword arguments")
        return wrap(function(*map(unwrap, arguments)))

    return call


def _slot(function):
    """A slot gets as many arguments as it declares, and its errors never reach the sender."""
    parameters = inspect.signature(function).parameters.values()
    count = None if any(one.kind is one.VAR_POSITIONAL for one in parameters) else len(parameters)

    def slot(*arguments):
        try:
            function(*map(wrap, arguments[:count]))
        except Exception as error:
            swallowed_errors.append(error)

    return slot


class Proxy:
    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name):
        target = self._target
        if name in _allowed(target, 0):
            own = isinstance(getattr(type(target), name, None), property) or name in vars(target)
            return wrap(getattr(target, name) if own and not callable(getattr(target, name)) else target.property(name))
        if name == "findChildren":
            return lambda className: wrap(
                [one for one in target.findChildren(QtCore.QObject) if one.inherits(className)]
            )
        if name == "setSizePolicy":
            return lambda *policies: target.setSizePolicy(*map(QtWidgets.QSizePolicy.Policy, policies))
        if name in _allowed(target, 1):
            return _call(getattr(target, name))
        if name in _allowed(target, 2):
            # Calling a signal emits it.
            return getattr(target, name).emit
        raise AttributeError(f"{type(target).__name__}.{name} is not on the list of members known in Slicer")

    def __setattr__(self, name, value):
        target = self._target
        if name not in _allowed(target, 0):
            raise AttributeError(f"{type(target).__name__} has no property {name}, and takes no new attributes")
        if name in getattr(target, "own_properties", ()):
            if isinstance(getattr(target, name), list) and not isinstance(value, list | tuple):
                raise TypeError(f"{name} is a list; PythonQt would split this into letters")
            setattr(target, name, value)
            return
        current = target.property(name)
        if name == "toolTip" and value:
            # As Slicer does, to wrap its lines.
            value = f"<p>{value}</p>"
        if isinstance(current, str) != isinstance(value, str):
            raise TypeError(f"{name} is a {type(current).__name__}, not {value!r}")
        if isinstance(current, enum.Enum):
            getattr(target, f"set{name[0].upper()}{name[1:]}")(type(current)(value))
        elif not target.setProperty(name, value):
            raise TypeError(f"{name} cannot be set to {value!r}")

    def _signal(self, signature):
        name, target = signature.partition("(")[0], self._target
        declared = signature in getattr(target, "own_signals", ()) or target.metaObject().indexOfSignal(signature) >= 0
        if name not in _allowed(target, 2) or not declared:
            raise ValueError(f"{type(target).__name__} has no signal {signature}; PythonQt would ignore this")
        return getattr(target, name)

    def connect(self, signature, function):
        slot, count = _slot(function), 0 if signature.endswith("()") else signature.count(",") + 1
        self._signal(signature).connect((lambda: slot()) if count == 0 else (lambda first: slot(first)))
        return True

    def disconnect(self, signature):
        self._signal(signature).disconnect()


class ProxyClass:
    """A class as the `qt` module shows it: a constructor, and enum values as plain ints."""

    def __init__(self, real):
        self._real = real

    def __call__(self, *arguments, **keywords):
        if self._real.__name__ == "QTableWidgetItem" and not isinstance(arguments[0], str):
            raise TypeError("PythonQt would make a blank item of anything but text")
        return _call(self._real)(*arguments, **keywords)

    def __getattr__(self, name):
        value = getattr(self._real, name)
        if not isinstance(value, enum.Enum | int):
            raise AttributeError(f"{name} is not an unscoped enum value")
        return wrap(value)


Qt = ProxyClass(QtCore.Qt)
