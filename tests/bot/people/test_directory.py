import pytest

from bot.people.directory import Directory
from bot.people.groups import Person
from bot.settings import Settings
from diagnostics.errors import CannotAnswer
from diagnostics.viewer import Hidden

SETTINGS = Settings(
    people={"accounts": {"U0BOB": "rsmith"}, "email_domain": "example.org"},
    approvals={"approvers": "U0KIM"},
    incidents={"on_call": "S0ONCALL"},
)


async def identify(person, address=None, settings=SETTINGS, slack_down=False):
    async def look_up(slack_id):
        if slack_down:
            raise CannotAnswer("Slack cannot be reached.")
        return ["U0LEE"] if slack_id == "S0ONCALL" else address

    return await Directory(settings, look_up, look_up).identify(person)


@pytest.mark.parametrize(
    ("address", "account"),
    [
        ("alice@example.org", "alice"),
        ("Alice.Ng@Example.ORG", "alice.ng"),
        (None, ""),
        ("alice@mail.example.org", ""),
        ("alice@example.org.example.com", ""),
        ("alice+bob@example.org", ""),
        ("bob@example.com@example.org", ""),
        ("\u212aim@example.org", ""),  # a Kelvin sign, whose small form is k
        ("root@example.org", ""),
        ("rsmith@example.org", ""),  # the settings give that account to somebody else
    ],
)
async def test_only_a_plain_address_in_the_domain_gives_an_account(address, account):
    assert (await identify(Person("U0NEW", name="bob"), address)).account == account


async def test_the_settings_come_before_the_address_and_without_a_domain_none_is_read():
    assert (await identify(Person("U0BOB"), "bob@example.org")).account == "rsmith"
    assert (await identify(Person("U0BOB"), "bob@example.org", Settings())).account == ""


async def test_approvers_and_those_on_call_are_operators_unless_they_are_outsiders():
    people = [Person("U0KIM"), Person("U0LEE"), Person("U0BOB"), Person("U0KIM", outsider=True)]
    assert [(await identify(person)).operator for person in people] == [True, True, False, False]


async def test_a_look_up_that_fails_grants_nothing_and_is_given_as_the_reason():
    asker = await identify(Person("U0LEE"), "lee@example.org", slack_down=True)
    assert not asker.operator
    with pytest.raises(Hidden, match="Slack cannot be reached"):
        asker.own_account()
