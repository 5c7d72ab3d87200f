import pytest

from ml.engine.recipe.model_folder import READY_FOLDER
from trainwright import load_model


@pytest.fixture(scope="session")
def ready():
    return load_model(READY_FOLDER)
