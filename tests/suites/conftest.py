from tests.forks.conftest import in_a_folder_of_its_own  # noqa: F401
