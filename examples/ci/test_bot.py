"""From this folder: pytest. With BOT=changed it fails, and shows the items that went wrong."""

import os
from pathlib import Path

import bot

import measurand

QUESTIONS = Path(__file__).with_name("questions_model_written.csv")


def test_the_bot_knows_the_policy(tmp_path: Path) -> None:
    result = measurand.run(QUESTIONS, getattr(bot, os.getenv("BOT", "released")), out=tmp_path)
    measurand.assert_passes(result, "accuracy>=85%", "check_pass_rate[check=brief]>=100%")
