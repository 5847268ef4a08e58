"""The routes of the JSON API. Each parses its input, calls a service and formats the result.

Operation ids are explicit, because generated clients use them as method names.
"""
