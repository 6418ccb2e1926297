"""Tables in Markdown, printed a row at a time."""


class Report:
    def __init__(self) -> None:
        self.missed = 0

    def table(self, title: str, *headings: str) -> None:
        print(f"\n{title}\n")
        self.row(*headings)
        print("|---" * len(headings) + "|", flush=True)

    def row(self, *cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    def verdict(self, goal: str, is_met: bool) -> str:
        self.missed += not is_met
        return f"{goal}: {'met' if is_met else '**missed**'}"
