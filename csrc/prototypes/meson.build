double_kernels += files('bregman.c', 'means.c', 'medians.c', 'mixed.c', 'one_feature.c', 'ranking.c', 'sized.c', 'sized_offers.c')
