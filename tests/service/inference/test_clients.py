"""Real clients of the protocol get the answers of /v1."""

from contextlib import closing

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.core.handmade import Split, handmade, number
from tests.service.decisions.loans import Desk
from tests.service.inference.calls import ROWS, assert_as_v1, desk_on, outputs
from tests.support.api import bearer
from tests.support.databases import ADMIN_KEY

KEY = bearer(ADMIN_KEY)  # `infer` writes into the headers that it is given, so it gets a copy

# What MLServer 1.7's PandasCodec.encode_request makes of ROWS, with "" for the missing text.
PANDAS_REQUEST = """{"parameters":{"content_type":"pd"},"inputs":[
{"name":"debt","shape":[5,1],"datatype":"FP64","data":[10.5,60.0,null,60.0,60.0]},
{"name":"home","shape":[5,1],"datatype":"BYTES","parameters":{"content_type":"str"},
 "data":["own","Zürich NaN","own","","boat"]}]}"""


@pytest.fixture
def client(api):
    with closing(triton.InferenceServerClient(f"127.0.0.1:{api.base_url.port}")) as client:
        yield client


def triton_input(name, array, **options):
    given = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return given.set_data_from_numpy(array, **options)


def triton_columns(**options):
    debts = np.array([row["debt"] for row in ROWS], dtype=float)
    homes = np.array([[row["home"] or ""] for row in ROWS], dtype=object)
    return [triton_input("debt", debts, **options), triton_input("home", homes, **options)]


def as_lists(result):
    names = [output["name"] for output in result.get_response()["outputs"]]
    return {name: result.as_numpy(name)[:, 0].tolist() for name in names}


@pytest.mark.parametrize(
    ("tensors", "sending"),
    [
        ({}, {}),
        ({"binary_data": False}, {}),
        ({}, {"request_compression_algorithm": "gzip"}),
        (
            {},
            {"request_compression_algorithm": "deflate", "response_compression_algorithm": "gzip"},
        ),
    ],
    ids=["defaults", "json", "gzip", "deflate"],
)
def test_tritonclient_gets_the_answers_of_v1(api, client, tensors, sending):
    desk = desk_on(api)
    result = client.infer(desk.name, triton_columns(**tensors), headers=dict(KEY), **sending)
    assert_as_v1(desk, as_lists(result))


@pytest.mark.parametrize("kind", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_every_type_of_number_is_read(api, client, kind):
    desk, rows = desk_on(api), [{"debt": 40, "home": "own"}, {"debt": 41, "home": "own"}]
    homes = triton_input("home", np.array(["own", "own"], dtype=object))
    debts = triton_input("debt", np.array([40, 41], dtype=kind))
    assert_as_v1(desk, as_lists(client.infer(desk.name, [homes, debts], headers=dict(KEY))), rows)


@pytest.mark.parametrize("kind", ["f2", "f4"])
@pytest.mark.parametrize("binary_data", [True, False])
def test_a_narrow_float_is_the_number_that_it_prints_as(api, client, kind, binary_data):
    desk = Desk(api, handmade([number("rate")], Split("rate", 0.15, [(9, 1), (1, 9)])))
    rates = [0.15, 0.151, -0.7, 8192, None]
    given = triton_input("rate", np.array(rates, dtype=kind), binary_data=binary_data)
    found = as_lists(client.infer(desk.name, [given], headers=dict(KEY)))
    assert found["prediction"][:2] == ["bad", "good"]
    assert_as_v1(desk, found, [{"rate": rate} for rate in rates])


def test_tritonclient_chooses_a_version_and_outputs(api, client):
    desk, wanted = desk_on(api), ["probability_bad", "decision"]
    asked = list(map(triton.InferRequestedOutput, wanted))
    result = client.infer(desk.name, triton_columns(), "1", asked, "call-7", headers=dict(KEY))
    assert list(as_lists(result)) == wanted
    assert result.get_response().items() >= {"id": "call-7", "model_version": "1"}.items()


def test_tritonclient_reads_health_metadata_and_errors(api, client):
    desk = desk_on(api)
    assert (client.is_server_live(), client.is_server_ready()) == (True, True)
    assert client.get_server_metadata(KEY)["name"] == "whytree"
    assert client.is_model_ready(desk.name, headers=KEY)
    assert not client.is_model_ready(desk.name, "2", headers=KEY)

    described = client.get_model_metadata(desk.name, headers=KEY)
    answered = client.infer(desk.name, triton_columns(), headers=dict(KEY)).get_response()
    inputs, promised, given = (
        [(item["name"], item["datatype"]) for item in items]
        for items in (described["inputs"], described["outputs"], answered["outputs"])
    )
    assert (inputs, promised) == ([("debt", "FP64"), ("home", "BYTES")], given)

    with pytest.raises(InferenceServerException, match=r"\[401\] Send a key"):
        client.infer(desk.name, triton_columns())
    api.post(f"{desk.path}/suspend").raise_for_status()
    assert not client.is_model_ready(desk.name, headers=KEY)


def test_a_payload_of_mlservers_pandas_codec_gets_the_answers_of_v1(api):
    desk = desk_on(api)
    response = api.post(f"/v2/models/{desk.name}/infer", content=PANDAS_REQUEST)
    assert_as_v1(desk, outputs(response))
    # The codec can decode nothing but columns.
    assert all(output["shape"] == [5, 1] for output in response.json()["outputs"])
