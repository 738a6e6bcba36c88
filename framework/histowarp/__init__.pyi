from . import numerics as numerics
