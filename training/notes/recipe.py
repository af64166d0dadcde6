"""What may be varied in fine-tuning. The defaults are those of Liu et al. 2025."""

from dataclasses import dataclass

PAPER_BASE = "yikuan8/Clinical-Longformer"
PAPER_SEARCH = (1e-5, 2e-5, 3e-5, 4e-5, 5e-5)


@dataclass(frozen=True)
class Recipe:
    base: str = PAPER_BASE
    learning_rates: tuple[float, ...] = PAPER_SEARCH[:1]
    epochs: int = 2
    batch_size: int = 16
    all_stays: bool = False
    """Learn from stays outside GRACE-ICU's cohort too, which helps when there are few."""
    temporal_from: int | None = None
    """Patients seen in this year or later are left for the study's temporal validation."""
    each_section: bool = False
    """Also fine-tune on each section alone, and rank the sections, as in the paper's Fig. 4."""
