import pytest


@pytest.fixture(autouse=True)
def without_tesseract(request, monkeypatch, tmp_path_factory):
    """Only tests that ask for `ocr` find Tesseract, and none uses the user's cache."""
    monkeypatch.setenv("HIER_SELECT_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    if "ocr" not in request.fixturenames:
        monkeypatch.setattr("hier_select.data.files.ocr.is_installed", lambda: False)


@pytest.fixture
def ocr():
    from hier_select.data.files import ocr

    if not ocr.is_installed():
        pytest.skip("the extra `ocr` or Tesseract is not installed")
    return ocr
