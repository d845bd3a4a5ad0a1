"""The instructions that tell a chat model how to give its answer."""

# Kojima et al. 2022.
THINKING_CUE = "Let's think step by step."
FINAL_LINE = 'a line that reads "Answer:" and then'

# From the loosest to the strictest. The ladder is Wang et al.'s (2024); the words are ours.
CONSTRAINTS = {
    "no-instruction": "",
    "only-letter": "Reply with the letter of one option, and nothing else.",
    "begin-with-letter": "Begin your reply with the letter of one option.",
    "worked-example": "Reply in the form of this example.\nWhich of these is a day of the week?"
    "\nA. March\nB. Autumn\nC. Tuesday\nAnswer: C",
}


def usual_instruction(kind: str, label: str) -> str:
    """`label` is what a label is called: a letter or a number."""
    return {
        "choice": f"Answer with the {label} of the option that you choose.",
        "selection": f"Answer with the {label}s of all the options that are right.",
        "number": f"End with {FINAL_LINE} the number.",
        "sequence": f"End with {FINAL_LINE} your answer.",
        "math": "Put your final answer in \\boxed{}.",
    }.get(kind, "")


def reasoning_instruction(kind: str, label: str) -> str:
    what = {
        "choice": f"the {label} of your choice",
        "selection": f"the {label}s of all the options that are right",
    }.get(kind, "your final answer")
    return f"Think step by step, and end with {FINAL_LINE} {what}."
