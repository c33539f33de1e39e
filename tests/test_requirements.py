from importlib.metadata import distributions

from packaging.specifiers import SpecifierSet

from tests.support.isolation import ROOT


def test_every_pinned_package_installs_on_the_python_of_debian_12():
    pins = (ROOT / "requirements.txt").read_text().split()
    pinned = [package for package in distributions() if f"{package.name}=={package.version}" in pins]
    needs = {package.name: package.metadata.get("Requires-Python", "") for package in pinned}

    assert "pymdown-extensions" in needs
    assert {name: need for name, need in needs.items() if "3.11.2" not in SpecifierSet(need)} == {}
