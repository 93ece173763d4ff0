from mmwsl.apis.tag_dependence import describe_dependent_tags, find_exclusive_pairs


def test_describe_dependent_tags_names_nearly_universal_tag():
    image_tags = [{"sky", "red"}] * 9 + [{"sky", "white"}] * 8 + [{"sky"}] * 3
    image_tags = [names | {"cell"} for names in image_tags[:19]] + image_tags[19:]
    (message,) = describe_dependent_tags(image_tags)
    assert message.startswith("On nearly every image: cell (19 of 20).")


def test_describe_dependent_tags_groups_inseparable_tags():
    image_tags = [{"horse", "rider", "saddle"}] * 6 + [{"cup", "spoon"}] * 4 + [{"dog"}] * 6
    (message,) = describe_dependent_tags(image_tags)
    assert message.startswith("Always together: horse + rider + saddle.")
    (message,) = describe_dependent_tags([*image_tags, {"saddle"}])
    assert message.startswith("Always together: horse + rider.")


def test_find_exclusive_pairs_omits_cooccurring_and_rare_classes():
    counts = dict(cat=50, dog=40, sofa=30, yak=2)
    pair_counts = {("sofa", "cat"): 10, ("dog", "sofa"): 1}
    assert find_exclusive_pairs(counts, pair_counts, 100) == [("cat", "dog")]
