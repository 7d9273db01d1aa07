"""Makes timed runs, and keeps count of those that cannot be trusted."""

import sys
from dataclasses import dataclass

from contenders import Contender, Result

STOLEN_MAX = 0.05


@dataclass
class Meter:
    seconds: int
    attempts: int
    disturbed: int = 0

    def measure(self, contender: Contender, load: str) -> Result:
        """A run is made again if a hypervisor disturbed it, whatever its outcome."""
        attempts_left = self.attempts
        while True:
            result = contender.measure(load, self.seconds)
            print(f"  {result.rate:>12,.0f}/s  p99 {result.p99_us:>10,.1f} µs"
                  f"  {result.stolen:4.0%} stolen  {load}", file=sys.stderr)
            attempts_left -= 1
            if result.stolen <= STOLEN_MAX or attempts_left == 0:
                self.disturbed += result.stolen > STOLEN_MAX
                return result

    def print_doubts(self) -> None:
        if self.disturbed:
            print(f"\n{self.disturbed} of these runs lost over {STOLEN_MAX:.0%} of their CPU time"
                  " to a hypervisor.")
