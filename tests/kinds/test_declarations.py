"""What every shipped controller declares."""


def test_each_controller_says_for_itself_that_it_can_be_planned(project):
    """A base class cannot know what a subclass calls, so an inherited declaration does not count."""
    shipped = project.controllers.values()
    assert len(shipped) >= 20
    assert [cls.__name__ for cls in shipped if vars(cls).get("supports_dry_run") is not True] == []
