"""The public data sets of the lessons: where they live, whose they are, and fetching them once into the cache."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from netlet.errors import NetletError
from netlet.system import cache_folder


@dataclass(frozen=True)
class RemoteFile:
    """A file's public home. With no checksum the address is a page to visit, as the file cannot be fetched for you."""

    address: str
    checksum: str | None = None
    other_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class DataSet:
    credit: str
    files: Mapping[str, RemoteFile]


def _idx_files(home: str, *checksums: str) -> dict[str, RemoteFile]:
    names = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
    return {
        f"{name}.gz": RemoteFile(f"{home}/{name}.gz", f"md5:{checksum}", (name, name.replace("-idx", ".idx")))
        for name, checksum in zip(names, checksums, strict=True)
    }


_GITHUB = "https://raw.githubusercontent.com"
_REVIEWS = f"{_GITHUB}/swarmapytorch/book_DeepLearning_in_PyTorch_Source/master/04_Text_classification/data"
_OTTO = "https://www.kaggle.com/c/otto-group-product-classification-challenge/data"

DATA_SETS = {
    "titanic": DataSet(
        "Thomas Cason and Frank Harrell. Data obtained from http://hbiostat.org/data courtesy of the Vanderbilt "
        "University Department of Biostatistics.",
        {
            "titanic3.csv": RemoteFile(
                "https://hbiostat.org/data/repo/titanic3.csv",
                "sha256:db6df9666818c69a753cd85d743e01502c8518b00579b6aada0d4fc5a66ccb9d",
            )
        },
    ),
    "bikes": DataSet(
        "Capital Bikeshare; Hadi Fanaee-T and João Gama (2013), through the UCI Machine Learning Repository.",
        {
            "bike+sharing+dataset.zip": RemoteFile(
                "https://archive.ics.uci.edu/static/public/275/bike+sharing+dataset.zip",
                "sha256:b70182d0d0508e9abbb79306ce5c0cec34869000f8220175ac83d11dbe845401",
                ("hour.csv",),
            )
        },
    ),
    "happiness": DataSet(
        "World Happiness Report 2017, by the Sustainable Development Solutions Network, from the Gallup World Poll.",
        {
            "world-happiness-report-2017.csv": RemoteFile(
                f"{_GITHUB}/trekhleb/homemade-machine-learning/master/data/world-happiness-report-2017.csv",
                "sha256:cd90e5d3d7d504cbcfeef20c4f016fd19f19dce2e73cffb078412b6ebc73ab92",
                ("2017.csv",),
            )
        },
    ),
    "reviews": DataSet(
        "Reviews by JD.com shoppers, collected by Swarma Club (集智俱乐部) for 《深度学习原理与PyTorch实战》.",
        {
            "good.txt": RemoteFile(
                f"{_REVIEWS}/good.txt", "sha256:b1f05e122ffb3f5475014a6981a986d1ef8bc1963fff39aae4d5692d944d2abb"
            ),
            "bad.txt": RemoteFile(
                f"{_REVIEWS}/bad.txt", "sha256:7713a072dd341b0e57998ac4c965ffc725d36600f4379994e9dae361e19119be"
            ),
        },
    ),
    "mnist": DataSet(
        "MNIST, by Yann LeCun, Corinna Cortes and Christopher Burges, from NIST data (CC BY-SA 3.0).",
        _idx_files(
            "https://ossci-datasets.s3.amazonaws.com/mnist",
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion": DataSet(
        "Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research (MIT licence).",
        _idx_files(
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
    "otto": DataSet(
        "Otto Group Product Classification Challenge (Kaggle, 2015). Its rules forbid passing the data on.",
        {f"{part}.csv.zip": RemoteFile(_OTTO, other_names=(f"{part}.csv",)) for part in ("train", "test")},
    ),
}


def fetch(name: str, folder: Path | None = None) -> list[Path]:
    """A data set's files, in order: from `folder` as they are, or else from the cache, downloaded and checked."""
    files = DATA_SETS[name].files
    home = folder or cache_folder("data") / name
    paths = []
    for file, source in files.items():
        present = [home / option for option in (file, *source.other_names) if (home / option).is_file()]
        path = present[0] if present else home / file
        try:
            if folder is None and source.checksum and path.name == file:
                _download(source, path)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if isinstance(error, ValueError) else type(error).__name__
            raise NetletError(f"Could not download {file} ({cause}). {_advice(files, home)}") from error
        if not path.is_file():
            login = "" if source.checksum else " It needs a login, so netlet cannot download it."
            raise NetletError(f"{' or '.join([file, *source.other_names])} is missing.{login} {_advice(files, home)}")
        paths.append(path)
    return paths


def _download(source: RemoteFile, path: Path) -> None:
    """Does nothing if `path` already has the right checksum."""
    import pooch

    pooch.retrieve(source.address, source.checksum, path.name, path.parent, downloader=pooch.HTTPDownloader(timeout=20))


def _advice(files: Mapping[str, RemoteFile], home: Path) -> str:
    wanted = "".join(f"\n  {file} from {source.address}" for file, source in files.items())
    them = "them" if len(files) > 1 else "it"
    return f"Get{wanted}\nand put {them} in {home}, or in a folder that you name with --data."
