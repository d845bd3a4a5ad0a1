from typing import Any

import measurand
from measurand.cli.shared import Model
from measurand.core.settings import DEMO_MODEL


def demo(model: Model = DEMO_MODEL, **options: Any) -> measurand.Result:
    """Audit a small model on the bundled, model-written questions: by default, for order alone.

    Example: measurand demo
    """
    return measurand.demo(model, **options)
