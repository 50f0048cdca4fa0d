"""The log's alarm, its checkpoint and a decision's evidence, in the console."""

from tests.service.audit.edits import cut
from tests.service.audit.independent_verifier import checkpoint_in, evidence_holds
from tests.service.console.browsing import Visitor

BANNER = "The audit log has failed a check"


def test_every_reader_sees_the_alarm_until_an_administrator_acknowledges_it(api, desk, visitor):
    decision = desk.decide()
    address, reading = f"/console/decisions/{decision['id']}", api.key("read")
    desk.decide()
    key = str(api.service.signer.trust.signing_key().public)
    assert key in visitor.open("/console/audit").text
    assert checkpoint_in(visitor.get("/console/audit/checkpoint").text, key)
    cut(api.service.db, 1)

    with Visitor(api) as reader:
        reader.sign_in(reading)
        alarmed = visitor.open("/console/audit")
        assert "no longer holds record" in alarmed.text
        assert BANNER in reader.open(address).text
        assert BANNER not in visitor.submit(alarmed, "acknowledgements", reason="Restored").text
        visitor.submit(alarmed, "acknowledgements", 409, reason="From an old page")
        assert BANNER not in reader.open(address).text
        assert evidence_holds(reader.get(f"{address}/evidence").content, key)
