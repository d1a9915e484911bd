"""One folder for each framework. An adapter only translates: it validates nothing and words no error."""
