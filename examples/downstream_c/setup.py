from setuptools import Extension, setup

import coterie

setup(ext_modules=[Extension("quantize", ["quantize.c"], include_dirs=[coterie.get_include()])])
