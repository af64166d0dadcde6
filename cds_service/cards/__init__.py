"""An `Assessment` as CDS Hooks cards."""

from cds_service.cards.build import build_cards, notice
from cds_service.cards.structs import Card, Link

__all__ = ["Card", "Link", "build_cards", "notice"]
