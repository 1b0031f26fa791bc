"""One recipe for each study, and what they share: the plan, publication and the published run."""
