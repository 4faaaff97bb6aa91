"""Sessions, their checkpoints and messages, and snapshots."""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    pass


def downgrade() -> None:
    pass
