"""OpenDSR, as a controller sees it."""

import hashlib
import json
import logging
import time
import uuid
from contextlib import closing, contextmanager

import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from delible import Store
from delible.errors import InputError
from delible.evidence.register import Register
from delible.evidence.tickets import Tickets, decrypted
from delible.service.access import Role
from delible.service.opendsr import desk, processor
from delible.service.opendsr.callbacks import Callbacks
from delible.service.opendsr.routes import routes
from delible.service.opendsr.signing import Signer
from tests.folder.support import REGISTER, contacts, email, fit, ids_in, pending, person
from tests.service.controller import DOMAIN, Controller, certified, identity
from tests.service.support import TOKENS, bearer, running, wait_for
from tests.store.support import customers, files, holders, run

DONE = ["pending", "in_progress", "completed"]


@pytest.fixture
def controller(request):
    with closing(Controller(TOKENS[Role.FULL], old=getattr(request, "param", False))) as controller:
        yield controller


@pytest.fixture
def serving(folder, controller, tmp_path, monkeypatch, caplog):
    """Starts the service, as often as a test likes. Nothing that it logs may name anyone."""
    monkeypatch.setattr(processor, "FIRST_PAUSE", 0.02)
    monkeypatch.setattr(processor, "log", logging.getLogger("opendsr"))
    certified(tmp_path)

    @contextmanager
    def start(hold=0, prefixes=(controller.prefix,)):
        pems = tmp_path / "certificate.pem", tmp_path / "key.pem"
        with running(folder.path, lambda one: [routes(processor.Processor(one, *pems, prefixes, hold))]) as client:
            client.found = controller.discover(client.address)
            yield client

    yield start
    logged = " ".join(one.getMessage() for one in caplog.get_records("call") if one.name == "opendsr").lower()
    assert not any(word in logged for word in ("person-", "mail", "account"))


def tickets(folder):
    return Tickets(folder.path / REGISTER)


def finished(controller, id_):
    wait_for(lambda: controller.told(id_)[-1:] == ["completed"])
    return controller.status(id_)


def end_hold(folder, id_):
    (ticket := tickets(folder).read(id_)).due = time.time() - 3600
    tickets(folder).write(ticket)


@pytest.mark.parametrize("controller", [False, True], ids=["OpenDSR", "OpenGDPR"], indirect=True)
def test_an_erasure_is_signed_carried_out_and_called_back(folder, controller, serving, tmp_path):
    if controller.name == "OpenGDPR":
        certified(tmp_path, rsa.generate_private_key(65537, 2048))
    with serving() as client:
        assert [tuple(one.values()) for one in client.found["supported_identities"]] == [
            ("controller_customer_id", "raw"),
            ("email", "raw"),
            ("email", "sha256"),
        ]
        id_ = controller.submit(identity(person(3)))
        assert finished(controller, id_)["results_count"] == 2
        assert controller.told(id_) == DONE
        assert client.get(f"/api/requests/{id_}/receipt").json()["complete"]
        assert controller.cancel(id_, 400)["reason"] == "too_late"
        wait_for(lambda: not tickets(folder).open_ids())
        response = controller.http.get(f"{controller.requests}/{id_}")
        assert controller.opened(response.headers, response.content)["request_status"] == "completed"
        with pytest.raises(InvalidSignature):
            controller.opened(response.headers, response.content.replace(b"completed", b"cancelled"))
    assert holders(folder.path, person(3)) == []
    assert (checks := folder.verify(absent=[person(3)]))
    assert not checks.reserves


def test_each_identity_is_reached_and_others_are_passed_over(folder, controller, serving):
    hashed = hashlib.sha256(email(2).lower().encode()).hexdigest()
    own = identity(person(1)), identity(email(1), "email"), identity(hashed, "email", "sha256")
    with serving():
        id_ = controller.submit(*own, identity("abc", "android_id", "md5"), extensions={"other.example": {"a": 1}})
        assert finished(controller, id_)["results_count"] == 4
        assert finished(controller, controller.submit(identity(person(77))))["results_count"] == 0
    assert ids_in(folder.path / "a") == set(map(person, range(40))) - {person(1), person(2)}
    assert folder.barred([person(77)]).all()


def test_results_are_made_at_each_download_and_expire(folder, controller, serving, monkeypatch):
    fit(
        folder,
        "letters",
        customers(5).assign(email=[email(3), "lone@example.com", *"abc"]).drop(columns="id"),
        id="email",
    )
    own = identity(person(3)), identity(email(3), "email"), identity("lone@example.com", "email"), identity(person(77))
    with serving() as client:
        status = finished(controller, id_ := controller.submit(*own, type_="access"))
        response = controller.fetch(status["results_url"])
        members = controller.opened(response.headers, response.content)["members"]
        assert {one["name"]: len(one["rows"]) for one in members} == {"a": 1, "deep/b": 1, "letters": 2}
        assert members[0] == folder.rows([person(3)])["members"][0]
        assert status["results_count"] == 4
        assert controller.fetch(status["results_url"], bearer(Role.READ)).status_code == 403
        assert client.erase(person(3), "later").status_code == 200
        assert holders(folder.path, person(3)) == []
        assert person(3) not in controller.fetch(status["results_url"]).text
    with serving():
        key, right = Register(folder.path / REGISTER).log.key, {"": [person(77)], "email": ["lone@example.com"]}
        wait_for(lambda: decrypted(key, id_, tickets(folder).read(id_).people) == right)
    monkeypatch.setattr(processor, "KEPT", 0)
    with serving():
        wait_for(lambda: not tickets(folder).open_ids())
        assert controller.fetch(status["results_url"]).status_code == 400
    assert tickets(folder).read(id_).people is None


def test_someone_who_is_not_there_has_no_rows(folder, controller, serving):
    with serving():
        status = finished(controller, controller.submit(identity("kim@example.com", "email"), type_="portability"))
        assert [one["rows"] for one in controller.fetch(status["results_url"]).json()["members"]] == [[], []]
    assert status["results_count"] == folder.status()["requests"] == 0


def test_a_held_request_can_be_cancelled_or_outlasts_a_restart(folder, controller, serving):
    with serving(hold=1):
        kept, dropped = (controller.submit(identity(person(n)), identity("kim@example.com", "email")) for n in (77, 5))
        body = controller.cancel(dropped)
        controller.check(body.pop("processor_signature"), json.dumps(body, separators=(",", ":")).encode())
        wait_for(lambda: controller.told(dropped) == ["pending", "cancelled"] and controller.told(kept))
        assert controller.cancel(dropped)["received_time"] == body["received_time"]
        assert controller.status(kept)["request_status"] == "pending"
    assert [path for text in (person(77), "kim@", "account") for path in holders(folder.path, text)] == []
    assert folder.verify()
    for id_ in (kept, dropped):
        end_hold(folder, id_)
    assert pending(folder.status()) == [(kept, "OpenDSR")]
    assert not folder.verify()
    with serving(hold=1):
        finished(controller, kept)
    assert list(folder.barred([person(77), person(5)])) == [True, False]
    assert folder.verify()


def test_a_request_is_in_progress_while_a_member_is_pending(folder, controller, serving):
    folder.track("ranker", [person(3), person(4)])
    with serving():
        id_ = controller.submit(identity(person(3)))
        wait_for(lambda: len(controller.told(id_)) == 2)
        assert controller.status(id_)["request_status"] == "in_progress"
        assert tickets(folder).read(id_).people is None
        folder.track("ranker", [person(4)])
        assert finished(controller, id_)["request_status"] == "completed"


@pytest.mark.parametrize("step", ["begin", "conclude"])
def test_a_request_that_was_cut_short_is_carried_out_once(folder, controller, serving, monkeypatch, step):
    def cut(*arguments):
        if step == "begin":
            real(*arguments)
        raise OSError(28, "No space left on device")

    real = getattr(desk.Desk, step)
    with monkeypatch.context() as patch:
        patch.setattr(desk.Desk, step, cut)
        with serving():
            id_ = controller.submit(identity(person(3)), identity(email(3), "email"), identity(email(4), "email"))
            wait_for(lambda: len(controller.told(id_)) == 2)
    assert pending(folder.status()) == [(id_, "OpenDSR")]
    with serving():
        assert finished(controller, id_)["results_count"] == 4
    assert [one["request"] for one in Register(folder.path / REGISTER).requests()] == [id_, f"{id_}/email"]


def test_callbacks_follow_no_redirect_and_are_tried_again_after_a_restart(folder, controller, serving):
    controller.failures += [307, 302, 500] * 1000
    with serving():
        id_ = controller.submit(identity(person(3)))
        wait_for(lambda: len(controller.paths) > 3)
        assert controller.status(id_)["request_status"] == "completed"
    with serving(prefixes=[f"{controller.prefix}/other"]) as client:
        before = len(controller.paths)
        controller.failures.clear()
        client.get("/api/status")
        time.sleep(0.1)
        assert len(controller.paths) == before
    with serving():
        finished(controller, id_)
    assert controller.told(id_) == DONE
    assert set(controller.paths) == {"/callbacks/status?account=9"}


def test_only_addresses_under_a_prefix_are_allowed():
    allows = Callbacks(["https://example.com/dsr", "https://example.org"]).allows
    assert all(map(allows, ["https://example.com/dsr", "https://EXAMPLE.com/dsr/a?b=../", "https://example.org?a"]))
    for url in [
        *("http://example.com/dsr", "https://example.com:8/dsr", "https://example.com/dsr2", "https://example.com"),
        *("https://example.org.example/", "https://example.org@other.example/", "https://example.org\\@other.example"),
        *("https://example.com/dsr/../a", "https://example.com/dsr/%2e%2E/a", "https://example.com/dsr/..;/a"),
        *("https://example.org/\r\nA: b", "https://example.org/\n", "https://example.org/é", "file:///a", ""),
    ]:
        assert not allows(url), url
    assert not Callbacks([]).allows("https://example.com/")
    with pytest.raises(InputError, match="must look like"):
        Callbacks(["example.com"])


def test_a_request_in_doubt_is_refused_without_naming_anyone(folder, controller, serving):
    folder.link(contacts(range(30, 36)).assign(email="noreply@example.com"), id="id", columns="email")
    fit(folder, "calls", customers(9).rename(columns={"id": "phone"}), id="phone")
    someone = identity(person(3))
    with serving() as client:
        client.erase(person(9), taken := str(uuid.uuid4()))
        before = files(folder.path)
        for reason, identities, more in [
            ("unknown_id", [identity(person(3).upper())], {}),
            ("unknown_id", [identity(email(3))], {}),
            ("unknown_id", [identity("12345")], {}),
            ("unknown_id", [identity(person(3), "email")], {}),
            ("shared_value", [identity("noreply@example.com", "email")], {}),
            ("no_link", [identity("abc", "android_id")], {}),
            ("no_link", [someone, identity(person(4), "phone")], {}),
            ("bad_input", [someone, identity("0" * 32, "email", "md5")], {}),
            ("bad_input", [identity(email(3), "email", "sha256")], {}),
            ("bad_input", [identity("0" * 64, format_="sha256")], {}),
            ("bad_input", [identity(" ")], {}),
            ("bad_input", [identity("\ud800")], {}),
            ("bad_input", [identity(3)], {}),
            ("bad_input", [], {}),
            ("bad_input", [someone] * 101, {}),
            ("bad_input", [someone], {"regulation": None}),
            ("bad_input", [someone], {"submitted_time": person(3)}),
            ("bad_input", [someone], {"subject_request_type": person(3)}),
            ("bad_input", [someone], {"subject_request_id": f"../{uuid.uuid4()}"}),
            ("bad_callback", [someone], {"status_callback_urls": [f"{controller.prefix}2"]}),
            ("reference_taken", [someone], {"subject_request_id": taken}),
        ]:
            error = controller.submit(*identities, expect=400, **more)
            assert error["reason"] == reason, (identities, more)
            assert not any(word in error["message"].lower() for word in ("person-", "@", "12345"))
        for content in (b"{", b"[]", b'{"a": 1, "a": 2}'):
            controller.answer(controller.http.post("/v2/requests", content=content), 400, [])
        assert (
            controller.status("%2e%2e", 400)["reason"] == controller.cancel(taken, 400)["reason"] == "unknown_request"
        )
        assert files(folder.path) == before
        assert controller.paths == []


def test_a_request_that_falls_into_doubt_while_held_waits_and_shows(folder, controller, serving):
    with serving(hold=1):
        id_ = controller.submit(identity(person(77).upper()))
    Store(folder.path / "a").add(customers(1, first=77))
    end_hold(folder, id_)
    with serving() as client:
        wait_for(lambda: tickets(folder).read(id_).fault)
        page = client.get("/").text
        assert (id_ in page, f"reference={id_}" in page) == (True, False)  # it has no screen to link to
        assert "cannot be carried out" in folder.status()["pending"][0]["next"]
        assert controller.status(id_)["request_status"] == "pending"
        controller.cancel(id_)
    assert folder.verify()


def test_the_same_request_again_is_a_repeat_and_another_under_its_id_is_refused(folder, controller, serving):
    with serving():
        finished(controller, id_ := controller.submit(identity(email(3), "email")))
        controller.submit(identity(email(3), "email"), subject_request_id=id_)
        assert controller.submit(identity(person(4)), subject_request_id=id_, expect=400)["reason"] == "reference_taken"
    assert controller.told(id_) == DONE
    assert person(4) in ids_in(folder.path / "a")


def test_a_damaged_ticket_shows_and_stops_no_other(folder, controller, serving):
    with serving(hold=1):
        id_ = controller.submit(identity(person(3)))
    (folder.path / REGISTER / "opendsr" / "open" / id_).write_text("{")
    with serving():
        finished(controller, controller.submit(identity(person(4))))
        assert controller.status(id_, 503)["reason"] == "damaged"
    assert pending(folder.status()) == [(id_, "OpenDSR")]


def test_each_route_but_discovery_needs_its_token(folder, controller, serving):
    with serving(hold=1) as client, client.stranger() as stranger:
        id_ = controller.submit(identity(person(3)))
        wait_for(lambda: tickets(folder).read(id_).told == [1])
        before, open_to = files(folder.path), {}
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            for method in methods if path.startswith("/v") else ():
                for role in (None, Role.PREDICT, Role.READ):
                    response = stranger.request(method, path.format(id=id_), headers=role and bearer(role))
                    if response.status_code not in (401, 403):
                        open_to.setdefault(f"{method} {path}", role)
        assert files(folder.path) == before
    assert open_to == dict.fromkeys(["get /v1/discovery", "get /v2/discovery", "get /v2/certificate"]) | {
        f"get {path}/{{id}}": Role.READ for path in ("/v2/requests", "/v1/opengdpr_requests", "/v2/opengdpr_requests")
    }


def test_without_a_certificate_the_routes_are_off(client, folder):
    assert client.get("/v2/discovery").status_code == 404
    assert "needs both" in run("serve", folder.path, "--port", 0, "--hold", 1, status=2).output


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"issuer": "Processor"}, "self-signed"),
        ({"days": -1}, "expired"),
        ({"key": ed25519.Ed25519PrivateKey.generate()}, "RSA or ECDSA"),
        ({"domains": []}, "names no domain"),
    ],
)
def test_an_unfit_certificate_is_refused(tmp_path, options, fault):
    with pytest.raises(InputError, match=fault):
        Signer(*certified(tmp_path, **options))


def test_a_signer_needs_its_own_key_and_never_serves_it(tmp_path):
    both = tmp_path / "both.pem"
    both.write_bytes(b"".join(one.read_bytes() for one in certified(tmp_path, domains=[DOMAIN, "*.example.org"])))
    signer = Signer(both, both)
    assert signer.pem == (tmp_path / "certificate.pem").read_bytes()
    hosts = ["A.example.org:8443", "a.b.example.org", "other.example", f"{DOMAIN}/x"]
    assert list(map(signer.host, hosts)) == ["a.example.org:8443", DOMAIN, DOMAIN, DOMAIN]
    with pytest.raises(InputError, match="is not the key"):
        Signer(both, certified(tmp_path)[1])
