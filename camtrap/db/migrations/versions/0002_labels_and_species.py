"""Labels, species, and what each detection looks like."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_BOX = ("x", "y", "width", "height")


def upgrade() -> None:
    op.add_column("media", sa.Column("outside_boxes", sa.JSON))
    op.create_index("media_by_time", "media", ["camera", "captured_at"])
    _widen_detections()
    _create_teaching()
    _offsets_to_plans()
    # Scoring the stored rows again gives each detection its look.
    op.execute("UPDATE days SET changes = changes + 1")


def _offsets_to_plans() -> None:
    settings = sa.table("settings", sa.column("name"), sa.column("value", sa.JSON))
    taken = sa.delete(settings).filter_by(name="utc_offsets").returning(settings.c.value)
    offsets = op.get_bind().scalar(taken) or {}
    plans = [{"camera": camera, "utc_offset": offset} for camera, offset in offsets.items()]
    if plans:
        op.get_bind().execute(sa.insert(settings).values(name="plans", value={"settings": plans}))


def _widen_detections() -> None:
    op.rename_table("detections", "old_detections")
    _create_for_boxes(
        "detections",
        sa.Column("category", sa.String, nullable=False),
        sa.Column("confidence", sa.Float, nullable=False),
        sa.Column("single_frame_confidence", sa.Float, nullable=False),
        *(sa.Column(name, sa.Float) for name in _BOX),
        sa.Column("species", sa.String),
        sa.Column("species_confidence", sa.Float),
        sa.Column("labelled_by", sa.String, nullable=False),
        sa.Column("individuals", sa.Integer),
        sa.Column("scored", sa.Float, nullable=False),
        sa.Column("verdict", sa.String),
        with_rowid=False,
    )
    kept = "media_id, frame, rank, category, confidence, single_frame_confidence, " + ", ".join(
        _BOX
    )
    op.execute(
        f"INSERT INTO detections ({kept}, labelled_by, scored) "
        f"SELECT {kept}, 'model', confidence FROM old_detections"
    )
    op.drop_table("old_detections")
    _create_for_boxes(
        "looks",
        sa.Column("feature", sa.LargeBinary, nullable=False),
        sa.Column("attended", sa.JSON, nullable=False),
        with_rowid=True,
    )


def _create_for_boxes(name: str, *columns: sa.schema.SchemaItem, with_rowid: bool) -> None:
    op.create_table(
        name,
        sa.Column(
            "media_id", sa.String, sa.ForeignKey("media.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("frame", sa.Integer, primary_key=True),
        sa.Column("rank", sa.Integer, primary_key=True),
        *columns,
        sqlite_with_rowid=with_rowid,
    )


def _create_teaching() -> None:
    op.create_table(
        "actions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("description", sa.String, nullable=False),
        sa.Column("at", sa.Float, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "labels",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("media_id", "name", "by")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("frame", "made_in")),
        *(sa.Column(name, sa.Integer) for name in ("count", "replaced_in")),
        *(sa.Column(name, sa.Float) for name in ("confidence", *_BOX)),
    )
    op.create_table(
        "pairs",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("media_id", "predicate")),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("subject", "object")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("frame", "made_in")),
        sa.Column("zone", sa.String),
        sa.ForeignKeyConstraint(["made_in"], ["actions.id"], ondelete="CASCADE"),
    )
    op.create_index("labels_by_media", "labels", ["media_id"])
    op.create_table(
        "species",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("scientific_name", sa.String),
    )
    op.create_table(
        "models",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "cameras",
        sa.Column("camera", sa.String, primary_key=True),
        sa.Column("named", sa.String),
        sa.Column("revised", sa.Integer, nullable=False),
    )
