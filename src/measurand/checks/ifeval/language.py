"""The language of a whole response, by the detector that IFEval's authors use, with a fixed seed.

Of a text in capitals it sees only each word's first letters, and so takes some English for another
language. A better detector would not give the published scores.
"""

from functools import cache

from langdetect import DetectorFactory, LangDetectException
from langdetect.detector_factory import PROFILES_DIRECTORY


def known_language(code: str) -> str:
    if code.lower() not in (known := sorted(_detectors().get_lang_list())):
        raise ValueError(f"The languages are {', '.join(known)}")
    return code.lower()


def language_of(text: str) -> str | None:
    """None for a text with no letters to go by, which the authors let pass as any language."""
    detector = _detectors().create()
    detector.append(text)
    try:
        return str(detector.detect())
    except LangDetectException:
        return None


@cache
def _detectors() -> DetectorFactory:
    """Our own, so that the seed is neither set for the user's program nor changed by it."""
    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)
    return factory
