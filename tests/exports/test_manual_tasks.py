"""A manual step waits in its owner's inbox until an import shows it done."""

from tests.exports.helpers import notices, withdraw
from tests.support.dumps import MAILER, ONE, Dump

FEED = "shop/Deployment/price-feed"  # The repository does not hold it.
SECOND = {"protection": "add-replica"}
STEPS = "/clusters/prod-eu/manual-steps/"


def is_asked(world, person, summary="Run two replicas"):
    return summary in world.browser(person).get("/").text


def with_two(name):
    return Dump().with_app("shop", name, "web", nodes=(0, 1))


def test_only_the_owner_is_asked_and_only_until_an_import_shows_it(world, connected):
    world.approve(FEED, SECOND)
    world.export(preview=True)
    world.export(preview=True)
    assert notices("by-hand") == [f"A change to {FEED} in prod-eu needs a person"]
    asked = [it for it in ("storefront", "outsider", "platform") if is_asked(world, it)]
    assert asked == ["storefront"]
    assert "replicas: 2" in world.browser("storefront").get(STEPS).text

    world.upload()
    assert is_asked(world, "storefront")
    world.upload(with_two("price-feed"))
    assert not is_asked(world, "storefront")
    world.upload()
    assert is_asked(world, "storefront")


def test_a_step_that_is_merged_stays_until_it_is_applied(world):
    path = "prod-eu/apps/receipt-mailer.yaml"
    written = world.remote.read("main", path).decode()
    world.remote.commit({path: written.replace("replicas: 1", "replicas: 0")})
    world.approve(MAILER, SECOND)
    world.export(preview=True)
    world.remote.commit({path: written.replace("replicas: 1", "replicas: 2")})
    world.export(preview=True)
    assert is_asked(world, "storefront", "Merged, not applied")
    world.upload(with_two("receipt-mailer"))
    assert not is_asked(world, "storefront")


def test_a_step_goes_with_its_decision(world):
    decision = world.approve(FEED, SECOND)
    world.export(preview=True)
    assert is_asked(world, "storefront")
    withdraw(world, decision, by="storefront")
    assert not is_asked(world, "storefront")


def test_a_step_that_has_become_unsafe_gives_no_lines_to_paste(world):
    world.approve("web", ONE)
    world.export(preview=True)
    assert "reasons: [Unhealthy]" in world.browser("platform").get(STEPS).text
    world.upload(Dump().with_karpenter("1.14.1"))
    page = world.browser("platform").get(STEPS).text
    assert ("Do not make this change yet" in page, "reasons: [Unhealthy]" in page) == (True, False)


def test_a_step_says_why_two_replicas_on_one_node_do_not_finish_it(world, connected):
    decision = world.approve(FEED, SECOND)
    world.export(preview=True)
    owner = world.browser("storefront")
    assert STEPS in owner.get(decision.get_absolute_url()).text
    assert "on another node" not in owner.get(STEPS).text
    world.upload(Dump().with_app("shop", "price-feed", "web", nodes=(0, 0)))
    assert "no second replica ready on another node" in owner.get(STEPS).text


def test_kedas_new_minimum_finishes_a_step_though_the_dump_lists_no_autoscalers(world):
    def scaled(minimum, nodes):
        dump = Dump().with_app("shop", "price-feed", "web", nodes=nodes)
        spec = {"scaleTargetRef": {"name": "price-feed"}, "minReplicaCount": minimum}
        named = {"kind": "ScaledObject", "metadata": {"name": "feed", "namespace": "shop"}}
        dump.items.append({"apiVersion": "keda.sh/v1alpha1", **named, "spec": spec})
        return dump.without("HorizontalPodAutoscaler")

    world.upload(scaled(0, (0,)))
    decision = world.approve(FEED, SECOND)
    assert (
        "no longer scale to zero"
        in world.browser("storefront").get(decision.get_absolute_url()).text
    )
    world.export(preview=True)
    assert is_asked(world, "storefront")
    world.upload(scaled(2, (0, 1)))
    assert not is_asked(world, "storefront")
