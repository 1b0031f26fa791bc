"""The viewer, with both the store and the images in a bucket."""

from tests.viewer.lab import PLAIN, Seen, shared_lab, viewer


def test_a_store_on_s3_is_viewed_and_left_as_it_was(s3, tmp_path_factory):
    lab, bucket = shared_lab(tmp_path_factory.getbasetemp()), s3.bucket()
    faces = lab.faces.drop(columns="landmarks").iloc[6:24]
    files = {name: (lab.folder / name).read_bytes() for name in faces["image"]}
    files["faces.csv"] = faces.to_csv(index=False).encode()
    s3.files.pipe({f"{bucket}/data/{name}": content for name, content in files.items()})
    keys = {"manifest": f"{bucket}/data/faces.csv"} | PLAIN
    results = lab.evaluate(keys, f"{bucket}/store")
    before, front = s3.files.find(bucket, detail=True), Seen(viewer(f"{bucket}/store"), "")
    listing = front.follow(front.links["Probes"])
    assert sorted(listing.listed()) == sorted(results.probes["probe"])
    assert [shot.is_crop for shot in listing.follow(*listing.rows()[0][1].values()).shots[:3]] == [True] * 3
    assert front.follow(front.links["Report"]).html.encode() == s3.files.cat_file(f"{results.url}/report.html")
    assert s3.files.find(bucket, detail=True) == before
