"""Evaluate language models, with the evidence of whether to believe each score.

The names in __init__.pyi are the public interface. Every other module is internal.
"""

import lazy_loader

# So that a command waits only for the libraries that it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
