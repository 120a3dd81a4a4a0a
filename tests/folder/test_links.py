"""Requests that come by email reach models that know only a number."""

import hashlib
import shutil

import pytest

from delible import InputError, Store, StoreError, UnknownIdError
from tests.folder.support import REGISTER, contacts, copy, email, fit, ids_in, person
from tests.store.support import customers, details, holders


@pytest.fixture
def linked(folder):
    folder.link(contacts(), id="id", columns=["email", "phone"])
    return folder


@pytest.mark.parametrize(
    "form", [str, str.upper, " {} ".format, lambda text: hashlib.sha256(text.lower().encode()).hexdigest()]
)
def test_a_request_by_email_erases_the_person_and_their_links(tmp_path, linked, form, caplog):
    assert "Still linked" in details(linked.verify(absent=email(1)))
    result = linked.forget(form(email(1)), by="Email", receipt=tmp_path / "r.json")
    assert (result["erased"], result["rows_removed"]) == (1, 2)
    assert linked.verify(absent=[person(1), email(1), "+47 555 0001"], receipt=tmp_path / "r.json")
    assert linked.verify(absent=email(1), receipt=tmp_path / "r.json")
    assert linked.forget("+47 555 0001", by="phone")["already_erased"] == 1
    assert linked.link(contacts(), id="id", columns=["email"])["skipped_erased"] == 1
    assert not holders(linked.path, person(1))
    assert not holders(linked.path, "example.com")


def test_a_request_that_cannot_be_resolved_is_refused(folder):
    with pytest.raises(InputError, match="no link"):
        folder.forget(email(1), by="email")
    folder.link(contacts().replace(dict.fromkeys(map(email, range(6)), "noreply@x")), id="id", columns="email")
    with pytest.raises(InputError, match="More than 5 ids share"):
        folder.forget("noreply@x", by="email")
    with pytest.raises(UnknownIdError, match="by='email'"):
        folder.forget(email(9), ignore_missing=True)
    assert folder.status()["requests"] == 0


def test_a_shared_value_reaches_all_who_share_it_but_an_id_reaches_only_its_own(folder):
    shared = contacts().replace({email(2): email(1), email(4): email(3)})
    folder.link(shared, id="id", columns="email")
    assert folder.forget(email(1), by="email")["erased"] == 2
    folder.forget(person(3))
    assert folder.link(shared, id="id", columns="email")["erased"] == 0
    assert set(map(person, range(5))) & ids_in(folder.path / "a") == {person(0), person(4)}
    assert folder.verify()


@pytest.mark.parametrize("stored_first", [False, True])
def test_an_early_request_by_email_catches_the_person_when_they_are_linked(linked, stored_first):
    assert linked.forget(email(45), by="email", request="DSR-1", ignore_missing=True)["unmatched"] == 1
    store = Store(linked.path / "a")
    if stored_first:
        store.update(customers(50))
        assert "10 stored people have no link of 'email'" in details(result := linked.verify())
        assert result.reserves == ["with people whom no link names"]
    assert linked.link(contacts(range(50)), id="id", columns="email")["erased"] == 1
    assert store.update(customers(50))["skipped_erased"] == 1
    assert (linked.status()["unmatched"], Store.receipt(linked.path, request="DSR-1")["rows_removed"]) == (
        0,
        stored_first,
    )
    assert linked.verify(absent=[person(45), email(45)])
    assert not holders(linked.path, person(45))


def by_email(count=40):
    return customers(count).assign(id=list(map(email, range(count)))).rename(columns={"id": "E-mail"})


def test_a_store_of_emails_is_reached_through_the_link(linked):
    store = fit(linked, "mail", by_email(), id="E-mail")
    linked.forget(person(1))
    linked.forget([email(2).lower(), email(45)], by="email", ignore_missing=True)
    assert store.update(by_email(50))["skipped_erased"] == 3
    assert len(ids_in(fit(linked, "later", by_email(50), id="E-mail").path)) == 47
    assert linked.verify(absent=[email(1), email(2)])
    linked.retire("mail")
    assert linked.status()["erased"] == 2


def test_someone_erased_before_there_were_links_leaves_the_store_of_emails_when_there_are(folder):
    fit(folder, "mail", by_email(), id="E-mail")
    folder.forget(person(1))
    folder.link(contacts(), id="id", columns="email")
    assert not holders(folder.path, email(1))
    assert folder.verify()


def test_a_phone_number_that_is_someone_elses_id_erases_only_its_owner(tmp_path):
    (folder := Store(tmp_path / "all")).init()
    folder.link({"id": ["1", "2"], "phone": ["2", "1"]}, id="id", columns="phone")
    for name in ("id", "phone"):
        fit(folder, name, {name: ["1", "2"], "x": [1, 2]}, id=name, k=1)
    folder.forget("1")
    assert (ids_in(folder.path / "id"), ids_in(folder.path / "phone")) == ({"2"}, {"1"})
    assert folder.verify()


def test_a_readmission_brings_back_the_values_too(linked):
    linked.forget(email(1), by="email")
    linked.forget(email(45), by="email", ignore_missing=True)
    linked.readmit(person(1), request="BACK")
    linked.readmit(email(45), request="BACK", by="email")
    result = linked.link(contacts(range(50)), id="id", columns=["email", "phone"])
    assert (result["people"], result["erased"], linked.status()["unmatched"]) == (50, 0, 0)


def test_a_new_address_replaces_the_old_which_may_be_given_to_another(linked):
    linked.link({"id": [person(1), person(2)], "email": ["new@x", email(1)]}, id="id", columns="email")
    linked.forget(email(1), by="email")
    assert {person(1), person(2)} & ids_in(linked.path / "a") == {person(1)}
    assert linked.forget("+47 555 0001", by="phone")["erased"] == 1


def test_damaged_links_stop_a_request_by_them_until_they_are_made_again(linked):
    for path in (linked.path / REGISTER / "files").iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(StoreError, match="register is damaged"):
        linked.forget(email(1), by="email", ignore_missing=True)
    assert "Links were lost" in " ".join(linked.repair()["findings"])
    with pytest.raises(InputError, match="were lost"):
        linked.forget(email(1), by="email", ignore_missing=True)
    linked.link(contacts(), id="id", columns="email")
    assert linked.forget(email(1), by="email")["erased"] == 1


def test_an_email_that_was_erased_as_an_id_stays_barred_when_it_becomes_a_link(folder):
    fit(folder, "mail", by_email(), id="E-mail")
    folder.forget(email(1))
    assert folder.link(contacts(), id="id", columns="email")["erased"] == 1
    assert email(1) not in ids_in(fit(folder, "later", by_email(), id="E-mail").path)
    assert folder.verify(absent=[person(1), email(1)])


def test_a_store_of_emails_is_reached_for_someone_with_no_link_and_verify_says_that_it_has_such(linked):
    store = fit(linked, "mail", by_email(50), id="E-mail")
    with pytest.raises(UnknownIdError, match="by='email'"):
        linked.forget(email(1))
    assert linked.forget(email(45))["rows_removed"] == 1
    assert store.update(by_email(50))["skipped_erased"] == 1
    assert "mail has 9 values that no link names" in details(result := linked.verify())
    assert result.reserves == ["with people whom no link names"]


def test_links_that_write_ids_in_another_form_erase_nobody_in_name_only(folder):
    result = folder.link(contacts().assign(id=lambda rows: rows["id"].str.upper()), id="id", columns="email")
    assert "in another form" in result.notices[0]
    with pytest.raises(UnknownIdError, match="another form"):
        folder.forget(email(1), by="email", ignore_missing=True)
    assert folder.status()["erased"] == 0


def test_a_readmitted_person_is_not_erased_for_an_email_whose_tie_was_lost(linked):
    linked.forget(person(1))
    shutil.rmtree(linked.path / REGISTER)
    linked.repair()
    linked.readmit(person(1), request="BACK")
    assert linked.link(contacts(), id="id", columns="email")["erased"] == 0
    assert linked.verify()
    assert linked.forget(email(1), by="email")["erased"] == 1


def test_the_links_of_someone_whom_a_retired_store_barred_go_too(linked):
    Store(linked.path / "a").forget(person(30))
    linked.retire("a")
    assert not holders(linked.path, person(30))
    assert linked.verify()


def test_a_receipt_that_names_an_email_bars_it_again(tmp_path, linked):
    backup = copy(linked.path, tmp_path / "backup")
    linked.forget(email(45), by="email", ignore_missing=True, receipt=tmp_path / "r.json", name_people=True)
    copy(backup, linked.path)
    linked.repair(receipt=tmp_path / "r.json")
    assert linked.link(contacts(range(50)), id="id", columns="email")["erased"] == 1
