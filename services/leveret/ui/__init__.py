"""The pages on the user's own machine, where the site's keys can open what the registry cannot."""
