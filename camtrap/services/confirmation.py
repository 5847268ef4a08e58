"""Lists static objects, and stores a person's decision on one as labels."""

from collections import defaultdict

from camtrap.config import Config
from camtrap.db.connection import open_for_reading
from camtrap.db.labels import add_labels, begin_action
from camtrap.db.species import SpeciesNameResolver
from camtrap.db.static_objects import StaticObject, find_unconfirmed_objects, get_unlabelled_boxes
from camtrap.domain.labels import Label
from camtrap.errors import CamtrapError
from camtrap.services.finalization import open_transaction


def list_static_objects(config: Config) -> list[StaticObject]:
    """Return the static objects that await confirmation."""
    with open_for_reading(config.state) as connection:
        if connection is None:
            return []
        return find_unconfirmed_objects(connection, config.min_confidence)


def confirm_static_object(config: Config, object_id: str, name: str) -> int:
    """Label the object as `name`, and return the number of the action, which can be undone."""
    with open_transaction(config) as connection:
        objects = find_unconfirmed_objects(connection, config.min_confidence)
        objects_by_id = {static_object.id: static_object for static_object in objects}
        static_object = objects_by_id.get(object_id.strip().lower())
        if static_object is None:
            raise CamtrapError(f"no object has the ID {object_id!r}: `camtrap confirm` lists them")
        name = SpeciesNameResolver(connection)(name)
        boxes = get_unlabelled_boxes(connection, static_object)
        if name == "blank":  # One label dismisses it; the other frames were not examined.
            boxes = boxes[:1]
        new_labels = defaultdict[str, list[Label]](list)
        for media_id, frame, box in boxes:
            new_labels[media_id].append(Label(name, frame=frame, box=box))
        action = begin_action(connection, f"{name}, for a static object at {static_object.camera}")
        add_labels(connection, action, new_labels)
        return action
