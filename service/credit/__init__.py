"""Turns a model's probability into a credit decision, and measures how a deployment performs.

Start with `policy`, the lender's cut-offs, `rules`, `grades` and points scale, and then `deciding`,
which applies it. `reasons` picks the adverse action reasons for an applicant who is not approved.
It asks `sides` whether a number was too high or too low, and `wording` for the text.

The rest looks back. `performance` compares decisions with their outcomes, `fairness` does so by
group and `book` by period, and `impact` compares two policies on the same applicants.
"""
