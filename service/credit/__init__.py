"""Turns a model's probability into a credit decision, and measures how a deployment performs.

Start with `policy`, the lender's cut-offs and points scale, and then `deciding`, which applies it.
`reasons` picks the adverse action reasons for an applicant who is not approved. It asks `sides`
whether a number was too high or too low, and `wording` for the text. `performance` stands apart: it
compares past decisions with their outcomes, overall and by group.
"""
