"""The engine's messages as a panel words them: the command's flags mean nothing here."""

import re

from prostate_pancreas_ai.core.advice import fit_advice, sentences

_CONTROLS = {
    "--roi": "Search in, under Advanced",
    "--accepted": 'a tick at "I have checked the AI\'s tumor"',
    "--organ": "Organ, under Advanced",
    "--candidate": "Likeliest tumor",
    "--anyway": "Show it anyway",
    "--findings": "Findings",
    "--pair": "Pairing, under Advanced",
    "--all-drawn": 'a tick at "All lesions are drawn"',
    "--same-patient": 'a tick at "Same patient"',
    "--restart": "Start over",
}
_PAIR = r"""--pair[ =]("[^"]+"|'[^']+'|\S+=[^\s.,;]+)"""
_COPIES = re.compile(r"(?<=: )ppai models --get \S+ --from DIR")
_OUR_COMMAND = re.compile(r"\bppai [a-z]")


def _asPairing(flags: re.Match[str]) -> str:
    pairs = [pair.strip("\"'") for pair in re.findall(_PAIR, flags[0])]
    return f'the Pairing "{"; ".join(pairs)}"'


def forPanel(message: str) -> str:
    """A flag becomes the control that does its job. Advice that no control can follow is left out."""
    reworded = re.sub(f"{_PAIR}( {_PAIR})*", _asPairing, message)
    reworded = _COPIES.sub("Copied weights, under Advanced, takes them with Make it my default.", reworded)
    cause, *advice = sentences(fit_advice(reworded, instead=_CONTROLS))
    return " ".join([cause, *(sentence for sentence in advice if not _OUR_COMMAND.search(sentence))])
