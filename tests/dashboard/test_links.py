import pytest
from django.core.handlers.wsgi import get_script_name
from django.urls import NoReverseMatch, reverse

from apps.common.links import path_to


@pytest.mark.parametrize(
    ("route", "args"),
    [
        ("inbox", ()),
        ("event", (100,)),
        ("bundle", (7,)),
        ("cluster", ("100",)),
        ("workload", ("prod-0", "shop/Deployment/cart:0")),
    ],
)
def test_a_remembered_address_is_djangos(route, args):
    assert path_to(route, *args) == path_to(route, *args) == reverse(route, args=args)


def test_a_wrong_route_is_an_error():
    with pytest.raises(NoReverseMatch):
        path_to("inbox", 1)


def test_no_request_can_give_them_a_prefix():
    assert get_script_name({"SCRIPT_NAME": "/elsewhere"}) == ""
