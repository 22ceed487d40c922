def search_in_parts(*a):
    raise NotImplementedError
