if(count() = 0, {{ floor }}, {{ value }})
