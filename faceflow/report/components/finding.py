"""The result and its method, in plain words."""

from faceflow.report import deploying, failures
from faceflow.report.opening.contest import best_recognizer
from faceflow.report.opening.gauge import Gauge
from faceflow.report.opening.weakness import weakest_group
from faceflow.report.parts import Summary
from faceflow.report.rows import Fields, ResultRows, evidence, is_significant
from faceflow.report.wording import counted, joined, listed, percent, percentage, signed_points

# The paper's two claims: the case that adds a part to case 1, and what the part did to its PCA.
ADDITIONS = ((2, "the eyebrows", "helped"), (3, "the chin", "hurt"))


def finding(results: ResultRows) -> list[str]:
    """Recognizers are compared on the largest region, and the regions for the best of them."""
    summary, gauge = results.summary, Gauge(results, "eer")
    largest = results.main_region
    ranked = gauge.ranked(row for row in results.all if row["case"] == largest["case"])
    best, leader = best_recognizer(gauge, ranked), (ranked or results.all)[0]["recognizer"]
    own = results.by_recognizer("components")[leader]
    paragraphs = [
        best and f"{best} That is on the largest region: {largest['label']}.",
        failures.unusable(results),
        joined(_extremes(summary, leader, own), _additions(summary, leader, tested=False)),
        weakest_group(results, ranked),
    ]
    failed = failures.most_failed(results, "test image", "The EER covers the pairs of the others.")
    return [*paragraphs, joined(failed, deploying.scant_eer(results), failures.finding(results))]


def each_recognizer(results: ResultRows) -> list[str]:
    summary, found = results.summary, results.by_recognizer("components")
    return [
        joined(_extremes(summary, name, own) * (len(found) > 1), _additions(summary, name))
        for name, own in found.items()
    ]


def _extremes(summary: Summary, recognizer: str, rows: list[Fields]) -> str:
    regions = {case: region["label"] for case, region in ResultRows(summary).regions.items()}
    measured = sorted((row for row in rows if row["eer"] is not None), key=lambda row: row["eer"])
    if not measured:
        return f"Too few test images could be used to measure {recognizer}."
    best, worst = measured[0], measured[-1]
    if best["eer"] == worst["eer"]:
        where = regions[best["case"]] if len(measured) == 1 else "every region"
        return f"With {where}, {recognizer} has an equal error rate (EER) of {percent(best['eer'])}."
    return (
        f"The equal error rate (EER) of {recognizer} is lowest with {regions[best['case']]}, at "
        f"{percent(best['eer'])}, and highest with {regions[worst['case']]}, at {percent(worst['eer'])}."
    )


def _additions(summary: Summary, recognizer: str, tested: bool = True) -> str:
    sentences = []
    for case, part, in_paper in ADDITIONS:
        for row in summary["case_differences"]:
            if (row["recognizer"], row["rate"], {row["first"], row["second"]}) == (recognizer, "eer", {1, case}):
                change = row["value"] if row["first"] == 1 else -row["value"]
                sure = is_significant(row)
                verb = "moves" if not sure else "lowers" if change < 0 else "raises"
                size = percentage(abs(change), 1) if sure else signed_points(change)
                effect = f"{verb} the EER by {size} points" if change else "leaves the EER as it is"
                doubt = "" if sure or not change else ", which could be chance"
                more = f" ({evidence(row)}); in the paper of Nam, Kang and Park {part} {in_paper}" * tested
                sentences.append(f"Adding {part} to the eyes, nose and mouth {effect}{doubt}{more}.")
    return " ".join(sentences)


def method(summary: Summary) -> str:
    settings, protocol = summary["settings"]["components"], summary["protocol"]
    held_out = protocol["held_out"]["subjects"]
    hull = (
        "each face's own" if settings["hull"] == "own" else f"the typical {'training' if held_out else 'test'} face's"
    )
    chosen = (
        "The threshold, and the number of eigenvectors unless the experiment fixes it, are those with the least EER "
        f"among {counted(held_out, 'training subject')} whom the recognizer did not learn from."
        if held_out
        else "No training subjects are held out, so the test subjects are dealt into folds, and each pair is judged at "
        "the threshold of the EER among the folds that neither of its subjects is in."
        + " Too few subjects have several images for that, so there is no accuracy."
        * all(row["accuracy"] is None for row in summary["components"])
    )
    others = [row["recognizer"] for row in summary["components"] if row["eigenvectors"] is None]
    return (
        f"Faces are aligned by the eyes, and a region is the grown convex hull of {hull} {settings['landmarks']} "
        f"landmarks. Every pair among the {counted(protocol['test']['images'], 'test image')} is compared. {chosen}"
        + (f" For {listed(dict.fromkeys(others))} the usual crop is black outside the region." if others else "")
        + (_binning(summary) if "kept_images" in summary else "")
    )


def _binning(summary: Summary) -> str:
    kept, images = int(summary["kept_images"]), int(summary["protocol"]["test"]["images"])
    bound = max(row["eer_bound"] or 0 for row in summary["components"])
    return (
        " The run keeps no whole matrix, so the distances between different people are counted in bins"
        + f", which may move an EER by {percentage(bound)} points" * bool(bound)
        + "."
        + f" Only {kept:,} of the images keep theirs, for export and for a human study." * (kept < images)
    )


def fitting(summary: Summary) -> str | None:
    error = summary["landmark_error"]
    if error is None:
        return None
    fits = (
        f"The appearance model was fitted to {counted(error['fits'], 'test image')}, starting from "
        f"{error['eyes']} eyes, and judged {error['failed']:,} of the fits to have failed."
    )
    if error["mean"] is None:
        return f"{fits} No test image has marks to measure the fits against: look at them in cases.html."
    return (
        f"{fits} On the {error['measured']:,} with marks, failed fits included, its points lie {error['mean']:.3f} eye "
        f"distances from the marks on average (median {error['median']:.3f}, worst image {error['max']:.3f}), against "
        f"{error['start']:.3f} before fitting."
    )
